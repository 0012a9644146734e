// What a network may leave out when fitted columns feed it.
#pragma once

namespace paddle {

class DataConfig;
class ModelConfig;

/// For a short config. Gives each slot a data layer of its shape, and an output layer that has no
/// size that of its answer. Returns how many layers it put in front of the config's own.
int fillFromSlots(const DataConfig& data, ModelConfig& model);

/// For a completed config. Has the costs read the weight slot if no layer does, and feeds every
/// slot that a layer or an evaluator reads.
void connectSlots(const DataConfig& data, ModelConfig& model);

}  // namespace paddle
