#pragma once

#include <map>
#include <string>
#include <vector>

#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {

/// Things that a config asks for by name: layer types, activations, evaluators.
template <class Entry>
class Registry {
 public:
  /// `what` names one entry in errors, as in "layer type".
  explicit Registry(std::string what) : what_(std::move(what)) {}

  /// Returns true, so that a file can register itself in the initialiser of a constant.
  bool add(const std::string& name, Entry entry) {
    require(entries_.emplace(name, std::move(entry)).second, "{} '{}' is registered twice", what_,
            name);
    return true;
  }

  const Entry& get(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) throw Error(unknownName(what_, name, names()));
    return found->second;
  }

  std::vector<std::string> names() const {
    std::vector<std::string> result;
    result.reserve(entries_.size());
    for (const auto& [name, entry] : entries_) result.push_back(name);
    return result;
  }

 private:
  std::string what_;
  std::map<std::string, Entry> entries_;
};

}  // namespace paddle
