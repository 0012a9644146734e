#pragma once

#include <map>
#include <string>

#include "convert/graph/graph.h"
#include "proto/model_config.pb.h"

namespace paddle::convert {

/// A graph as the engine's layers.
struct LoweredModel {
  /// Short layers, for `completeModel`. Data layers and outputs have a `port`. Each weight of the
  /// graph is a parameter of its name, with its values in their order.
  ModelConfig config;
  /// The values of the parameters: of the weights that have any, and of the constants.
  std::map<std::string, Tensor> values;
};

/// For inputs of exactly these shapes.
LoweredModel lowerFor(const Graph& graph, const std::vector<Lengths>& inputDims);

/// For the graph's example shapes, with a batch of any size if the same layers serve every one.
LoweredModel lower(const Graph& graph);

}  // namespace paddle::convert
