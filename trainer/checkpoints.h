#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "parameter/updater.h"
#include "trainer/job.h"
#include "trainer/starting_point.h"

namespace paddle {

class ThresholdConfig;

/// An Error if the model should not be saved.
void requireFinite(const ParameterList& parameters);

/// Writes a run's checkpoints, each in a single step, and removes those that they replace.
class Checkpoints {
 public:
  /// Adds the trainer's own entries to the state file.
  using SaveProgress = std::function<void(StateWriter&)>;

  /// Fails now, rather than after a pass of training, if nothing could be saved.
  Checkpoints(const Job& job, const StartingPoint& start, const ParameterList& parameters,
              ParameterUpdater& updater, SaveProgress saveProgress);

  /// The last folder that this run saved, or else resumed from.
  std::optional<std::filesystem::path> latest() const;

  /// Finite parameters may still have diverged, so the checkpoint before the latest is kept until
  /// this says that training went on from the latest, or ended.
  void trustLatest();
  std::optional<std::filesystem::path> fallback() const;

  void savePass(int pass, const ThresholdConfig* threshold);
  void savePart(int pass, int64_t part);
  void saveInterrupted(int pass);

 private:
  void copyConfigs(const ConfigFile& file);
  void checkNames() const;
  void save(const std::filesystem::path& folder, const ThresholdConfig* threshold = nullptr);

  std::filesystem::path saveDir_;
  const DataConfig& data_;
  int keptCount_;  ///< 0: all
  const ParameterList& parameters_;
  ParameterUpdater& updater_;
  SaveProgress saveProgress_;
  /// The content, by name, of the files that are the same in every checkpoint.
  std::map<std::string, std::string> fixedFiles_;
  /// What this run resumed from and saved, oldest first. It deletes nothing else to keep its count.
  std::deque<std::filesystem::path> own_;
  bool trustsLatest_ = true;
};

}  // namespace paddle
