#pragma once

#include "gserver/machines/neural_network.h"

namespace paddle {

/// Logs the sizes of a parameter's values and of its gradient, which an update would clear.
void logParameterStatistics(Parameter& parameter);

/// Prepares a network for `logLayerStatistics`.
void keepLayerOutputs(NeuralNetwork& network);
/// Logs the spread of every layer's output in the last forward.
void logLayerStatistics(NeuralNetwork& network);

}  // namespace paddle
