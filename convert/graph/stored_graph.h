#pragma once

#include <string>

#include "convert/graph/graph.h"

namespace paddle::convert {

/// For `TrainerConfig.imported_graph`. Of a weight it holds the name and the shape.
std::string storeGraph(const Graph& graph);

/// Checks every node again. The weights have no values.
Graph loadGraph(const std::string& bytes);

}  // namespace paddle::convert
