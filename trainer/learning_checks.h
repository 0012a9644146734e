#pragma once

// So that no run succeeds while it learns nothing.

#include <string>
#include <vector>

#include "gserver/machines/neural_network.h"

namespace paddle {

/// An Error if the network has no cost that counts, or no trainable parameter. Warns of a
/// cross-entropy whose input cannot be probabilities.
void requireAbleToLearn(const NeuralNetwork& network);

/// `unreached` are the trainable parameters that got no gradient from a batch. An Error if that is
/// all of them, else a warning.
void requireGradientsArrive(const NeuralNetwork& network,
                            const std::vector<std::string>& unreached);

/// The costs that are trained but are not among the outputs.
std::vector<std::string> unreportedCosts(const NeuralNetwork& network);

}  // namespace paddle
