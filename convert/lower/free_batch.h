#pragma once

#include "convert/graph/graph.h"

namespace paddle::convert {

/// The graph for its example shapes, but with a batch of any size: in it, at most one length of a
/// value is free. An Error if no one graph serves every batch. Only lowering can read the result.
Graph withFreeBatch(const Graph& graph);

}  // namespace paddle::convert
