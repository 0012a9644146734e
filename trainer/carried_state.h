#pragma once

// The trainer's part in --prev_batch_state.

#include <optional>

#include "gserver/layers/carried_state.h"

namespace paddle {

class NeuralNetwork;
class StateReader;
class StateWriter;

void saveCarriedState(const CarriedState& carried, StateWriter& file);
/// On the CPU. Nothing if the file is from a run that carried none.
std::optional<CarriedState> loadCarriedState(const StateReader& file);

/// After a forward pass of a network that was told to carry state.
void warnIfNothingIsCarried(const NeuralNetwork& network);

}  // namespace paddle
