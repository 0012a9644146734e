#pragma once

#include <optional>
#include <string>

#include "gserver/machines/graph.h"

namespace paddle {

/// Runs a batch through a graph that no pass has touched, and describes the first input, parameter
/// or layer output that holds a NaN or an infinity.
std::optional<std::string> describeNonFinite(const ModelConfig& model, Graph graph,
                                             const Arguments& inputs, PassType pass,
                                             const Random& random);

}  // namespace paddle
