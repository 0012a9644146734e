#pragma once

#include "gserver/layers/lowering.h"

namespace paddle {

class LayerConfig;

/// Adds the steps that follow a layer's own arithmetic and its bias, as far as the config asks for
/// them: activation, dropout, and the clipping of the output's gradient.
ValueId addFinishingSteps(const LayerConfig& config, ValueId value, Lowering& graph);

}  // namespace paddle
