#pragma once

#include "convert/graph/graph.h"

namespace paddle::convert {

/// Puts one node in the place of each group that spells out a larger operator.
Graph fuse(const Graph& graph);

}  // namespace paddle::convert
