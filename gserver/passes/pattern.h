#pragma once

// The pattern matcher. A pattern is a pair of layer classes, a Head whose output a Tail reads.
// Longer chains are found a pair at a time, since a fused node is matched again.

#include <functional>

#include "gserver/machines/graph.h"

namespace paddle {

/// One node reading another's output.
struct Edge {
  Graph::Node& head;
  Graph::Node& tail;
  int position;    ///< which of the tail's operands it is
  bool isOnlyUse;  ///< nothing else reads or keeps the head's output
};

/// Makes the two nodes one, in the tail's place, where all its operands are ready. The head is
/// removed when `rewriteEdges` next returns.
void merge(const Edge& edge, LayerPtr fused);

/// Visits the edges in the order of their tails. If `rewrite` returns a layer, which it may only
/// for an only use, the two nodes become one: its operands are the head's, then the tail's others.
void rewriteEdges(Graph& graph, const std::function<LayerPtr(const Edge&)>& rewrite);

/// Makes one node, in the place of the first, of the nodes that are wanted and have the same
/// operand 0. `fuse(count)` gives its layer, which has that operand, then their others, which must
/// be parameters, and an output for each.
void mergeSiblings(Graph& graph, const std::function<bool(const Graph::Node&)>& isWanted,
                   const std::function<LayerPtr(int count)>& fuse);

/// Makes all that reads or keeps a value on the left read the one on its right.
void renameValues(Graph& graph, const std::map<ValueId, ValueId>& renamed);

/// Calls `rewrite(head, tail, edge)`, as above, for each edge between layers of these classes.
template <class Head, class Tail, class Rewrite>
void match(Graph& graph, const Rewrite& rewrite) {
  rewriteEdges(graph, [&](const Edge& edge) -> LayerPtr {
    const auto* head = dynamic_cast<const Head*>(edge.head.layer.get());
    const auto* tail = dynamic_cast<const Tail*>(edge.tail.layer.get());
    return head != nullptr && tail != nullptr ? rewrite(*head, *tail, edge) : nullptr;
  });
}

/// Replaces each pair that nothing else looks into by `fuse(head, tail, position)`, unless that
/// is null.
template <class Head, class Tail, class Fuse>
void fusePairs(Graph& graph, const Fuse& fuse) {
  match<Head, Tail>(graph, [&](const Head& head, const Tail& tail, const Edge& edge) -> LayerPtr {
    return edge.isOnlyUse ? fuse(head, tail, edge.position) : nullptr;
  });
}

}  // namespace paddle
