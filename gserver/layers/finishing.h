#pragma once

#include <string>

#include "gserver/layers/lowering.h"
#include "gserver/layers/value_shape.h"

namespace paddle {

class LayerConfig;
class ModelConfig;

/// Adds a step that logs the gradient of a dense value, if a `gradient_printer` asks for that of
/// this layer. It goes before the finishing steps, so that it shows the gradient past them.
ValueId addGradientPrinter(const ModelConfig& model, const std::string& layer, ValueId value,
                           Lowering& graph);

/// An Error unless the steps below can follow such an output.
void checkFinishingSteps(const LayerConfig& config, const ValueShape& output);

/// Adds the steps that follow a layer's own arithmetic and its bias, as far as the config asks for
/// them: activation, dropout, and the clipping of the output's gradient.
ValueId addFinishingSteps(const LayerConfig& config, ValueId value, Lowering& graph,
                          bool isSequence = true);

}  // namespace paddle
