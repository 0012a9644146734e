#pragma once

#include "convert/graph/graph.h"

namespace paddle::convert {

/// Puts every node through a Builder again, which checks and simplifies it.
Graph rebuild(const Graph& graph);

/// Evaluates what only rearranges or rescales a weight that has no other reader, such as the
/// transpose in front of a product. The result is a weight of the same name.
Graph foldWeights(const Graph& graph);

/// The graph for inputs of these shapes, which have no free length. Only the blocks that depend on
/// data remain, and only they leave a length free. Its weights are those of `graph`.
Graph specialize(const Graph& graph, const std::vector<Lengths>& inputDims);

}  // namespace paddle::convert
