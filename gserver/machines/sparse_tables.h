#pragma once

#include "parameter/parameter.h"

namespace paddle {

class ModelConfig;

/// Puts each parameter that has `sparse_update` and no storage yet in a RowTable, unless a layer
/// needs its values without gaps.
void allocateTables(const ModelConfig& model, const ParameterList& parameters, Device& device);

}  // namespace paddle
