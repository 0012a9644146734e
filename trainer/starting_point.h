#pragma once

#include <filesystem>
#include <optional>

#include "trainer/job.h"

namespace paddle {

/// Where a job's first parameter values come from.
struct StartingPoint {
  /// With no model they are drawn at random.
  std::optional<std::filesystem::path> model;
  /// The model is a checkpoint of the run that this one continues.
  bool resumes = false;
  /// The pass of the first batch.
  int pass = 0;
};

StartingPoint findStartingPoint(const Job& job);

/// Gives the network its first values: a checkpoint's or, for a new run, drawn ones, an initial
/// model's and word vectors.
void initializeParameters(const Job& job, const StartingPoint& start, NeuralNetwork& network);

/// From a model in any stored form.
void loadParameters(NeuralNetwork& network, const std::filesystem::path& path,
                    MissingParameter missing);

/// For the parameters that the model at `path` lacks. To be random, they must be so already.
void standInFor(const ParameterList& absent, const std::filesystem::path& path,
                MissingParameter missing);

/// The paths in the file that --model_list names; at least one.
std::vector<std::string> listedModels(const std::string& list);

}  // namespace paddle
