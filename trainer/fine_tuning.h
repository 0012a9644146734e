#pragma once

// Starting from another model: what is loaded, what is replaced, and what is frozen.

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "gserver/machines/neural_network.h"
#include "trainer/options.h"

namespace paddle {

class TrainerConfig;

/// The parameters that `freeze` and the word vectors name. A pattern that matches none is an Error.
std::set<std::string> frozenParameters(const TrainerConfig& settings);

/// Makes those static, and has batch normalisation use the statistics among them as they are.
void freezeParameters(const std::set<std::string>& frozen, ModelConfig& model);

/// For each parameter that got any stored values, how many of its rows did.
using LoadedRows = std::map<std::string, int64_t>;

/// Gives every parameter its first values: the model's, but for what is replaced or has grown. Logs
/// which got what.
LoadedRows loadInitialModel(NeuralNetwork& network, const TrainerConfig& settings,
                            const std::filesystem::path& path, MissingParameter missing);

/// Logs the frozen parameters. It is an Error if one is not among `loaded`.
void requireFrozenWereLoaded(const NeuralNetwork& network, const TrainerConfig& settings,
                             const LoadedRows& loaded);

}  // namespace paddle
