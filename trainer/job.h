#pragma once

#include <filesystem>
#include <memory>

#include "gserver/dataproviders/data_provider.h"
#include "gserver/machines/neural_network.h"
#include "trainer/config_file.h"
#include "trainer/console.h"
#include "trainer/options.h"

namespace paddle {

class Team;

/// What every job of `paddle train` starts from: the flags and the config, taken together.
struct Job {
  const Options& options;
  const ConfigFile& file;
  Console& console;
  Team& team;

  /// These three are the flag's, or else the config's.
  std::filesystem::path saveDir;
  std::filesystem::path initModelPath;
  int startPass = 0;

  /// The seed of a run that continues no other.
  uint64_t seed() const { return options.seed.value_or(1); }
  /// The flag's, or else the config's.
  int passCount() const;
  bool hasTestData() const;

  /// With its parameters at zero. Every job but the test needs one that can learn.
  std::unique_ptr<NeuralNetwork> makeNetwork(uint64_t seed) const;
  /// What all of the job's data has in common.
  ProviderOptions providerOptions(const Random& random) const;
  /// These give this trainer's part, and are for all of the team.
  std::unique_ptr<DataProvider> makeTrainingData(uint64_t seed) const;
  std::unique_ptr<DataProvider> makeTestData(uint64_t seed) const;
};

/// Loads the config and runs the job that the options name. Returns the exit status.
int runJob(const Options& options, const Host& host, Console& console);

int runTrainJob(const Job& job);
/// Nothing if it has yet to be saved.
std::optional<std::filesystem::path> firstModelToTest(const Job& job);
void runTestJob(const Job& job);
void runTimeJob(const Job& job);
void runCheckgradJob(const Job& job);

}  // namespace paddle
