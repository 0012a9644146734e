#include "convert/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "utils/error.h"

namespace paddle::convert {

void Unsupported::add(const std::string& what, const std::string& node) {
  std::vector<std::string>& nodes = nodes_[what];
  if (nodes.empty() || nodes.back() != node) nodes.push_back(node);
}

void Unsupported::throwIfAny(const std::string& verb) const {
  if (empty()) return;
  constexpr size_t kMostNamed = 20;
  std::string list;
  for (const auto& [what, nodes] : nodes_) {
    const size_t named = std::min(nodes.size(), kMostNamed);
    list += fmt::format("\n  {}: in '{}'", what, fmt::join(std::span(nodes).first(named), "', '"));
    if (named < nodes.size()) list += fmt::format(" and {} more", nodes.size() - named);
  }
  fail("cannot {} what is not supported:{}", verb, list);
}

}  // namespace paddle::convert
