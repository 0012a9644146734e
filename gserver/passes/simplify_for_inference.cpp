#include <algorithm>

#include "gserver/layers/dropout.h"
#include "gserver/layers/elementwise.h"
#include "gserver/passes/passes.h"

namespace paddle {
namespace {

/// It does more than make outputs and gradients, as a printer does.
bool hasEffect(const Graph::Node& node) {
  const auto inBlock = [](const Graph& block) {
    return std::ranges::any_of(block.nodes, hasEffect);
  };
  return (node.layer->actsAtEachStep() && !node.layer->hasGradient()) ||
         std::ranges::any_of(node.blocks, inBlock);
}

/// The nodes that lead to a kept value or to an effect. With one node of a layer come all its
/// others, since a step that only checks its input has an output that none reads.
std::set<const Graph::Node*> usedNodes(const Graph& graph) {
  std::vector<const Graph::Node*> makers(graph.values.size());
  std::map<int, std::vector<const Graph::Node*>> ofUnusedLayers;
  std::vector<const Graph::Node*> waiting;
  for (const Graph::Node& node : graph.nodes) {
    std::fill_n(makers.begin() + node.output, node.layer->outputCount(), &node);
    for (const int layer : node.sources) ofUnusedLayers[layer].push_back(&node);
    if (hasEffect(node)) waiting.push_back(&node);
  }
  for (const auto& [name, value] : graph.kept) waiting.push_back(makers[value]);
  for (const ValueId value : graph.outputs) waiting.push_back(makers[value]);

  std::set<const Graph::Node*> used;
  while (!waiting.empty()) {
    const Graph::Node* node = waiting.back();
    waiting.pop_back();
    if (node == nullptr || !used.insert(node).second) continue;
    for (const ValueId operand : node->operands) waiting.push_back(makers[operand]);
    for (const int layer : node->sources) {
      std::ranges::copy(std::exchange(ofUnusedLayers[layer], {}), std::back_inserter(waiting));
    }
  }
  return used;
}

}  // namespace

void dropUnusedLayers(Graph& graph) {
  const std::set<const Graph::Node*> used = usedNodes(graph);
  std::vector<Graph::Node> kept;
  for (Graph::Node& node : graph.nodes) {
    if (used.contains(&node)) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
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
