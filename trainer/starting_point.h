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
};

StartingPoint findStartingPoint(const Job& job);

/// Gives the network its first values.
void initializeParameters(NeuralNetwork& network, const StartingPoint& start,
                          MissingParameter missing);

/// From a model in any stored form.
void loadParameters(NeuralNetwork& network, const std::filesystem::path& path,
                    MissingParameter missing);

/// The paths in the file that --model_list names; at least one.
std::vector<std::string> listedModels(const std::string& list);

}  // namespace paddle
