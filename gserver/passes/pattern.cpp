#include "gserver/passes/pattern.h"

#include <glog/logging.h>

#include <algorithm>

namespace paddle {
namespace {

std::vector<int> useCounts(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const auto& [name, value] : graph.kept) ++uses[value];
  for (const ValueId value : graph.outputs) ++uses[value];
  for (const Graph::Node& node : graph.nodes) {
    for (const ValueId operand : node.operands) ++uses[operand];
  }
  return uses;
}

}  // namespace

void merge(const Edge& edge, LayerPtr fused) {
  CHECK(edge.isOnlyUse);
  Graph::Node& tail = edge.tail;
  tail.layer = std::move(fused);
  tail.operands.erase(tail.operands.begin() + edge.position);
  tail.operands.insert(tail.operands.begin(), edge.head.operands.begin(), edge.head.operands.end());
  std::vector<int> sources;
  std::ranges::set_union(edge.head.sources, tail.sources, std::back_inserter(sources));
  tail.sources = std::move(sources);
  edge.head.layer = nullptr;
}

void rewriteEdges(Graph& graph, const std::function<LayerPtr(const Edge&)>& rewrite) {
  const std::vector<int> uses = useCounts(graph);
  std::vector<Graph::Node*> producers(graph.values.size());
  for (Graph::Node& tail : graph.nodes) {
    for (int position = 0; position < std::ssize(tail.operands); ++position) {
      const ValueId value = tail.operands[position];
      if (producers[value] == nullptr) continue;
      const Edge edge{*producers[value], tail, position, uses[value] == 1};
      if (LayerPtr fused = rewrite(edge)) {
        merge(edge, std::move(fused));
        position = -1;
      }
    }
    producers[tail.output] = &tail;
  }
  std::erase_if(graph.nodes, [](const Graph::Node& node) { return !node.layer; });
}

}  // namespace paddle
