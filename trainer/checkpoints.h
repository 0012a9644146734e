#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "parameter/updater.h"
#include "trainer/job.h"

namespace paddle {

/// Writes a run's checkpoints, each in a single step, and removes those that they replace.
class Checkpoints {
 public:
  /// Adds the trainer's own entries to the state file.
  using SaveProgress = std::function<void(StateWriter&)>;

  /// Fails now, rather than after a pass of training, if nothing could be saved.
  Checkpoints(const Job& job, const ParameterList& parameters, ParameterUpdater& updater,
              SaveProgress saveProgress);

  void noteResumedFrom(const std::filesystem::path& folder) { latest_ = folder; }
  /// The last folder that this run saved, or else resumed from.
  const std::optional<std::filesystem::path>& latest() const { return latest_; }

  /// Finite parameters may still have diverged, so the checkpoint before the latest is kept until
  /// this says that training went on from the latest, or ended.
  void trustLatest();
  const std::optional<std::filesystem::path>& fallback() const { return fallback_; }

  void savePass(int pass);
  void savePart(int pass, int64_t part);
  void saveInterrupted(int pass);

 private:
  void copyConfigs(const ConfigFile& file);
  void checkNames() const;
  void save(const std::filesystem::path& folder);
  void writeParameters(const std::filesystem::path& folder) const;

  std::filesystem::path saveDir_;
  const DataConfig& data_;
  bool keepsOnlyLatest_;
  const ParameterList& parameters_;
  ParameterUpdater& updater_;
  SaveProgress saveProgress_;
  /// The content, by name, of the files that are the same in every checkpoint.
  std::map<std::string, std::string> fixedFiles_;
  std::optional<std::filesystem::path> latest_;
  std::optional<std::filesystem::path> fallback_;
};

}  // namespace paddle
