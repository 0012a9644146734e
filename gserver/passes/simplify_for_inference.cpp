#include <algorithm>
#include <ranges>

#include "gserver/layers/dropout.h"
#include "gserver/layers/elementwise.h"
#include "gserver/passes/passes.h"

namespace paddle {
namespace {

/// It does more than make its outputs, as a printer does. Those that act at each step of a loop
/// only for their gradients or their draws do not count.
bool hasEffect(const Graph::Node& node) {
  const auto inBlock = [](const Graph& block) {
    return std::ranges::any_of(block.nodes, hasEffect);
  };
  return (node.layer->actsAtEachStep() && !node.layer->hasGradient()) ||
         std::ranges::any_of(node.blocks, inBlock);
}

}  // namespace

void dropUnusedSteps(Graph& graph) {
  std::vector<bool> isNeeded(graph.values.size());
  for (const auto& [name, value] : graph.kept) isNeeded[value] = true;
  for (const ValueId value : graph.outputs) isNeeded[value] = true;
  for (Graph::Node& node : std::views::reverse(graph.nodes)) {
    const auto outputs = std::views::iota(node.output, node.output + node.layer->outputCount());
    const auto needed = [&](ValueId value) -> bool { return isNeeded[value]; };
    if (std::ranges::any_of(outputs, needed) || hasEffect(node)) {
      for (const ValueId operand : node.operands) isNeeded[operand] = true;
    } else {
      node.layer = nullptr;
    }
  }
  std::erase_if(graph.nodes, [](const Graph::Node& node) { return !node.layer; });
}

void foldDropouts(Graph& graph) {
  for (Graph::Node& node : graph.nodes) {
    const auto* dropout = dynamic_cast<const Dropout*>(node.layer.get());
    if (dropout == nullptr) continue;
    const float kept = 1 - dropout->rate();
    node.layer = std::make_shared<Elementwise>(ElementwiseRule{
        .name = "scale",
        .operands = {Spread::Element},
        .value = [kept](const Exprs& x) { return x[0] * kept; },
        .gradients = [kept](const Exprs&, const Expr&, const Expr& g) { return Exprs{g * kept}; }});
  }
}

}  // namespace paddle
