#pragma once

#include <filesystem>
#include <optional>

#include "trainer/job.h"

namespace paddle {

/// Where a job's first parameter values come from.
struct StartingPoint {
  /// With no folder they are drawn at random.
  std::optional<std::filesystem::path> folder;
  /// The folder is a checkpoint of the run that this one continues.
  bool resumes = false;
};

StartingPoint findStartingPoint(const Job& job);

/// Gives the network its first values.
void initializeParameters(NeuralNetwork& network, const StartingPoint& start,
                          MissingParameter missing);

void loadParameters(NeuralNetwork& network, const std::filesystem::path& folder,
                    MissingParameter missing);

}  // namespace paddle
