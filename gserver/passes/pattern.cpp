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

void addSources(const Graph::Node& from, Graph::Node& to) {
  std::vector<int> sources;
  std::ranges::set_union(from.sources, to.sources, std::back_inserter(sources));
  to.sources = std::move(sources);
}

void removeEmptyNodes(Graph& graph) {
  std::erase_if(graph.nodes, [](const Graph::Node& node) { return !node.layer; });
}

}  // namespace

void merge(const Edge& edge, LayerPtr fused) {
  CHECK(edge.isOnlyUse);
  Graph::Node& tail = edge.tail;
  tail.layer = std::move(fused);
  tail.operands.erase(tail.operands.begin() + edge.position);
  tail.operands.insert(tail.operands.begin(), edge.head.operands.begin(), edge.head.operands.end());
  addSources(edge.head, tail);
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
  removeEmptyNodes(graph);
}

void mergeSiblings(Graph& graph, const std::function<bool(const Graph::Node&)>& isWanted,
                   const std::function<LayerPtr(int count)>& fuse) {
  std::map<ValueId, std::vector<Graph::Node*>> readers;
  for (Graph::Node& node : graph.nodes) {
    if (isWanted(node)) readers[node.operands.front()].push_back(&node);
  }
  std::map<ValueId, ValueId> renamed;
  for (const auto& [input, siblings] : readers) {
    if (siblings.size() < 2) continue;
    Graph::Node merged = *siblings.front();
    merged.layer = fuse(static_cast<int>(siblings.size()));
    merged.operands = {input};
    merged.output = static_cast<ValueId>(graph.values.size());
    for (Graph::Node* node : siblings) {
      renamed[node->output] = graph.addValue(graph.values[node->output]);
      merged.operands.insert(merged.operands.end(), node->operands.begin() + 1,
                             node->operands.end());
      addSources(*node, merged);
      node->layer = nullptr;
    }
    *siblings.front() = std::move(merged);
  }
  removeEmptyNodes(graph);
  renameValues(graph, renamed);
}

void renameValues(Graph& graph, const std::map<ValueId, ValueId>& renamed) {
  const auto rename = [&](ValueId& value) {
    if (const auto found = renamed.find(value); found != renamed.end()) value = found->second;
  };
  for (Graph::Node& node : graph.nodes) std::ranges::for_each(node.operands, rename);
  std::ranges::for_each(graph.outputs, rename);
  for (auto& [name, value] : graph.kept) rename(value);
}

}  // namespace paddle
