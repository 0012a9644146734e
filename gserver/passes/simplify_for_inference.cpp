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

/// The config's layers that lead to a kept value or to an effect.
std::set<int> usedLayers(const Graph& graph) {
  std::vector<const Graph::Node*> makers(graph.values.size());
  std::multimap<int, const Graph::Node*> nodesOfLayers;
  std::vector<const Graph::Node*> waiting;
  for (const Graph::Node& node : graph.nodes) {
    std::fill_n(makers.begin() + node.output, node.layer->outputCount(), &node);
    for (const int layer : node.sources) nodesOfLayers.emplace(layer, &node);
    if (hasEffect(node)) waiting.push_back(&node);
  }
  for (const auto& [name, value] : graph.kept) waiting.push_back(makers[value]);
  for (const ValueId value : graph.outputs) waiting.push_back(makers[value]);

  std::set<int> used;
  while (!waiting.empty()) {
    const Graph::Node* node = waiting.back();
    waiting.pop_back();
    if (node == nullptr) continue;
    for (const int layer : node->sources) {
      if (!used.insert(layer).second) continue;
      for (auto [own, end] = nodesOfLayers.equal_range(layer); own != end; ++own) {
        for (const ValueId operand : own->second->operands) waiting.push_back(makers[operand]);
      }
    }
  }
  return used;
}

}  // namespace

/// Whole layers go or stay, since a step that only checks its input has an output that none reads.
void dropUnusedLayers(Graph& graph) {
  const std::set<int> used = usedLayers(graph);
  std::erase_if(graph.nodes, [&](const Graph::Node& node) {
    return std::ranges::none_of(node.sources, [&](int layer) { return used.contains(layer); });
  });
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
