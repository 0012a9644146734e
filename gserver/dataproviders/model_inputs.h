#pragma once

#include <vector>

#include "gserver/dataproviders/provider_type.h"

namespace paddle {

/// The inputs of each sub-network of a "multi_nn" model; any other model is one network. Where a
/// short config names none, they are all of the network's data layers.
std::vector<std::vector<DataLayer>> inputsByNetwork(const ModelConfig& model);

/// Gives each data layer that has no size the shape of its namesake among `shapes`.
void giveShapes(const std::vector<DataLayer>& shapes, ModelConfig& model);

}  // namespace paddle
