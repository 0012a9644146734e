#include <algorithm>

#include "gserver/layers/core/concat.h"
#include "gserver/layers/core/table_lookup.h"
#include "gserver/passes/passes.h"
#include "gserver/passes/pattern.h"

namespace paddle {

/// The ids take the lookup's place among the operands, so the first part still gives the sequences.
void fuseLookupsIntoConcats(Graph& graph) {
  match<TableLookup, Concat>(
      graph, [&](const TableLookup&, const Concat& concat, const Edge& edge) {
        const Parameter* table = graph.values[edge.head.operands[1]].parameter;
        if (!edge.isOnlyUse || table == nullptr) return nullptr;
        Graph::Node& tail = edge.tail;
        auto fused = std::make_shared<Concat>(concat);
        fused->lookUp(edge.position, static_cast<int>(tail.operands.size()));
        tail.layer = std::move(fused);
        tail.operands[edge.position] = edge.head.operands[0];
        tail.operands.push_back(edge.head.operands[1]);
        std::vector<int> sources;
        std::ranges::set_union(edge.head.sources, tail.sources, std::back_inserter(sources));
        tail.sources = std::move(sources);
        edge.head.layer = nullptr;
        return nullptr;
      });
}

}  // namespace paddle
