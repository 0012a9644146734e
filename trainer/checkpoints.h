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

/// Writes a run's checkpoints, each in a single step, and removes those that they replace. All
/// trainers of a team make the same calls, and the leader does the work.
class Checkpoints {
 public:
  /// Adds the trainer's own entries to the state file.
  using SaveProgress = std::function<void(StateWriter&)>;
  /// The content of each, by name.
  using Files = std::map<std::string, std::string>;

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
  void savePart(int pass, int64_t part, const Files& more);
  void saveInterrupted(int pass, const Files& more);

 private:
  void copyConfigs(const ConfigFile& file);
  void checkNames() const;
  void checkFolder(const StartingPoint& start) const;
  void save(const std::filesystem::path& folder, const Files& more);
  void write(const std::filesystem::path& folder, const Files& more);
  void remove(const std::filesystem::path& folder);

  Team& team_;
  std::filesystem::path saveDir_;
  const TrainerConfig& config_;
  int keptCount_;  ///< 0: all
  const ParameterList& parameters_;
  ParameterUpdater& updater_;
  SaveProgress saveProgress_;
  /// Those that are the same in every checkpoint.
  Files fixedFiles_;
  /// What this run resumed from and saved, oldest first. It deletes nothing else to keep its count.
  std::deque<std::filesystem::path> own_;
  bool trustsLatest_ = true;
};

}  // namespace paddle
