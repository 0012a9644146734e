#pragma once

#include <optional>

#include "convert/emit/layer_code.h"

namespace paddle::convert::eager_code {

/// The modules and parameters that `__init__` makes.
class Members {
 public:
  /// An entry of the state: the values of a weight or a constant or, for null, one number.
  struct Entry {
    std::string key;
    Lengths dims;
    Value value;
    float fill = 0;
  };

  explicit Members(Values inputs);

  /// The module that computes the node from its input `inputOfModule`, if one does.
  std::optional<std::string> moduleFor(const Node& node);
  static size_t inputOfModule(const Node& node) { return node.op == "gather" ? 1 : 0; }
  /// A weight or a constant.
  Code stored(const Value& value);

  const Lines& lines() const { return lines_; }
  const std::vector<Entry>& state() const { return state_; }

 private:
  /// A constructor, and the entries of its state by their keys within it.
  struct Module {
    std::string call;
    std::vector<Entry> entries;
  };
  std::optional<Module> describe(const Node& node) const;
  static std::optional<Module> describeWeighted(const Node& node);

  Values inputs_;
  Identifiers names_;
  Lines lines_{2};
  std::vector<Entry> state_;
  std::map<Value, std::string> paths_;
  std::map<std::pair<std::string, Values>, std::string> modules_;
};

/// What a person would call the node's result.
std::string wishOf(const Node& node);
/// The arguments `stride`, `padding` and `dilation` of a convolution or a pool.
std::vector<std::string> windowOptions(const Attributes& attributes);
/// One number if all are the same.
std::string sizeOf(const Lengths& sizes);

}  // namespace paddle::convert::eager_code
