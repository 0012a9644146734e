#include <algorithm>
#include <unordered_set>

#include "convert/graph/builder_state.h"

namespace paddle::convert {
namespace {

/// A loop's first two inputs, and the first input and output of its block, steer it.
class Liveness {
 public:
  explicit Liveness(const Block& body) {
    collect(body);
    std::vector<const void*> open;
    for (const Value& output : body.outputs) open.push_back(output.get());
    while (!open.empty()) {
      const void* next = open.back();
      open.pop_back();
      if (!live_.insert(next).second) continue;
      const auto [first, last] = needs_.equal_range(next);
      for (auto need = first; need != last; ++need) open.push_back(need->second);
    }
  }

  void sweep(Block& block) const {
    std::erase_if(block.nodes, [&](const Node& node) {
      return std::ranges::none_of(node.outputs, [&](const Value& x) { return isLive(x); });
    });
    for (Node& node : block.nodes) {
      if (!node.blocks.empty()) dropOutputs(node);
      for (Block& inner : node.blocks) sweep(inner);
    }
  }

 private:
  bool isLive(const Value& value) const { return live_.contains(value.get()); }

  void collect(const Block& block) {
    for (const Node& node : block.nodes) {
      const bool isLoop = node.op == "loop";
      const size_t carried = isLoop ? node.inputs.size() - 2 : 0;
      for (size_t i = 0; i < node.inputs.size() - carried; ++i) {
        needs_.emplace(&node, node.inputs[i].get());
      }
      for (const Value& output : node.outputs) needs_.emplace(output.get(), &node);
      for (const Block& inner : node.blocks) {
        collect(inner);
        if (isLoop) needs_.emplace(&node, inner.outputs[0].get());
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          const void* user = node.outputs[i].get();
          if (i < carried) {
            needs_.emplace(user, inner.inputs[i + 1].get());
            user = inner.inputs[i + 1].get();
            needs_.emplace(user, node.inputs[i + 2].get());
          }
          needs_.emplace(user, inner.outputs[isLoop ? i + 1 : i].get());
        }
      }
    }
  }

  void dropOutputs(Node& node) const {
    const bool isLoop = node.op == "loop";
    const size_t carried = isLoop ? node.inputs.size() - 2 : 0;
    std::vector<bool> stays;
    stays.reserve(node.outputs.size());
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      stays.push_back(isLive(i < carried ? node.blocks[0].inputs[i + 1] : node.outputs[i]));
    }
    const auto filter = [&](Values& values, size_t first) {
      Values left(values.begin(), values.begin() + static_cast<int64_t>(first));
      for (size_t i = first; i < values.size(); ++i) {
        if (stays[i - first]) left.push_back(values[i]);
      }
      values = std::move(left);
    };
    filter(node.outputs, 0);
    for (Block& inner : node.blocks) filter(inner.outputs, isLoop ? 1 : 0);
    if (isLoop) {
      filter(node.inputs, 2);
      filter(node.blocks[0].inputs, 1);
    }
  }

  /// From a value or a node to the values and nodes that it is computed from.
  std::unordered_multimap<const void*, const void*> needs_;
  std::unordered_set<const void*> live_;
};

}  // namespace

void removeDeadCode(Block& body) { Liveness(body).sweep(body); }

}  // namespace paddle::convert
