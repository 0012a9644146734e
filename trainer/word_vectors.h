#pragma once

// Embeddings as text, with a word and its numbers on each line.

#include <string>
#include <vector>

#include "trainer/fine_tuning.h"

namespace paddle {

/// The name of the table, given that of its layer or its own; given none, of the only embedding.
std::string findEmbedding(const ModelConfig& model, const std::string& name);

/// The word of each row of that table, as a file of vectors spells it: from `dictFile` or, if that
/// is empty, from the fitted vocabulary.
std::vector<std::string> wordsOfRows(const TrainerConfig& config, const std::string& table,
                                     const std::string& dictFile);

/// Loads each of the config's files into the rows that no model has given, and counts them as
/// loaded.
void loadWordVectors(const NeuralNetwork& network, const TrainerConfig& config, LoadedRows& loaded);

}  // namespace paddle
