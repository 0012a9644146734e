#include "trainer/checkpoints.h"

#include <glog/logging.h>

#include <set>
#include <utility>

#include "math/primitives.h"
#include "parameter/parameter_file.h"
#include "parameter/state_file.h"
#include "proto/trainer_config.pb.h"
#include "trainer/cluster/team.h"
#include "trainer/imported_graph.h"
#include "trainer/input_shapes.h"
#include "trainer/pass_folder.h"
#include "trainer/threshold.h"
#include "trainer/training_flags.h"
#include "trainer/version.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

bool isReserved(const std::string& name) {
  return name == kDoneFile || name == kConfigNameFile || name == kStateFile ||
         name == kFittedFile || name == kThresholdFile || name == kGraphFile;
}

/// A checkpoint beyond the start. Those of the first passes may have been deleted.
std::optional<fs::path> findEarlierRun(const fs::path& saveDir, const StartingPoint& start) {
  if (isWhole(passFolder(saveDir, start.pass))) return passFolder(saveDir, start.pass);
  const std::optional<SavedPoint> furthest = furthestCheckpoint(saveDir);
  if (!furthest || furthest->pass <= start.pass) return std::nullopt;
  return furthest->folder;
}

}  // namespace

void requireFinite(const ParameterList& parameters) {
  for (const auto& parameter : parameters) {
    require(allFinite(parameter->value()),
            "parameter '{}' holds a NaN or an infinity, so the model was not saved",
            parameter->name());
  }
}

Checkpoints::Checkpoints(const Job& job, const StartingPoint& start,
                         const ParameterList& parameters, ParameterUpdater& updater,
                         SaveProgress saveProgress)
    : team_(job.team),
      saveDir_(job.saveDir),
      config_(job.file.config()),
      keptCount_(job.options.saveOnlyOne ? 1 : settingsOf(job).keep_checkpoints()),
      parameters_(parameters),
      updater_(updater),
      saveProgress_(std::move(saveProgress)) {
  require(keptCount_ >= 0, "keep_checkpoints is {}; expected 0 or more", keptCount_);
  if (start.resumes) own_.push_back(*start.model);
  copyConfigs(job.file);
  checkNames();
  if (team_.leads()) checkFolder(start);
}

void Checkpoints::checkFolder(const StartingPoint& start) const {
  if (const std::optional<fs::path> earlier = findEarlierRun(saveDir_, start)) {
    warnOnce(
        fmt::format("{} is from an earlier run: this one replaces the passes that it saves, and "
                    "leaves any later ones",
                    earlier->string()));
  }
  inContext(fmt::format("save_dir {} is not writable", saveDir_.string()), [&] {
    const StagedFolder trial(passFolder(saveDir_, start.pass));
    File::create(trial.path() / kDoneFile);  // writing to it would wait for the disk
  });
}

void Checkpoints::copyConfigs(const ConfigFile& file) {
  const auto add = [&](const fs::path& path, const std::string& content) {
    const std::string name = path.filename();
    require(!isReserved(name), "{}: a checkpoint has a file '{}' of its own; rename the config",
            path.string(), name);
    if (fixedFiles_.emplace(name, content).first->second != content) {
      warnOnce(fmt::format("checkpoints hold no copy of {}: another config file is named '{}'",
                           path.string(), name));
    }
  };
  add(fs::path(file.path()).replace_filename(file.nameOfCopy()), file.content());
  for (const std::string& path : file.config().config_files()) {
    if (fs::exists(path)) {
      add(path, readConfigText(path));
    } else {
      warnOnce(fmt::format("checkpoints hold no copy of {}: it does not exist", path));
    }
  }
  fixedFiles_[kConfigNameFile] = file.nameOfCopy();
  if (file.config().has_imported_graph()) fixedFiles_[kGraphFile] = graphFileOf(file.config());
}

void Checkpoints::checkNames() const {
  std::vector<std::string> names;
  for (const auto& parameter : parameters_) {
    names.push_back(parameter->name());
    if (parameter->growingTable() != nullptr) names.push_back(parameter->name() + kKeysSuffix);
  }
  std::set<std::string> taken;
  for (const std::string& name : names) {
    requireFileName(name);
    require(!isReserved(name) && !fixedFiles_.contains(name) && taken.insert(name).second,
            "parameter '{}' has the name of another file in each checkpoint; rename it", name);
  }
}

void Checkpoints::savePass(int pass, const ThresholdConfig* threshold) {
  save(passFolder(saveDir_, pass),
       threshold != nullptr ? Files{{kThresholdFile, thresholdText(*threshold)}} : Files());
  if (!team_.leads()) return;
  // Left in place, these would be preferred to the new checkpoint by --start_pass.
  for (const fs::path& folder : interruptedFoldersUpTo(saveDir_, pass + 1)) {
    remove(folder);
    std::erase(own_, folder);
    markLatest(saveDir_, passFolder(saveDir_, pass));
  }
}

void Checkpoints::savePart(int pass, int64_t part, const Files& more) {
  save(partFolder(saveDir_, pass, part), more);
}

void Checkpoints::saveInterrupted(int pass, const Files& more) {
  save(interruptedFolder(saveDir_, pass), more);
}

void Checkpoints::save(const fs::path& folder, const Files& more) {
  team_.save(folder.filename(), [&] { write(folder, more); });
  if (latest() == folder) return;
  trustLatest();
  std::erase(own_, folder);
  own_.push_back(folder);
  trustsLatest_ = false;
}

void Checkpoints::write(const fs::path& folder, const Files& more) {
  LOG(INFO) << "Saving parameters to " << folder.string();
  StagedFolder staged(folder);
  updater_.useAverages();
  requireFinite(parameters_);
  for (const auto& parameter : parameters_)
    saveParameter(*parameter, staged.path() / parameter->name());
  updater_.useRawValues();

  StateWriter state(staged.path() / kStateFile);
  saveProgress_(state);
  saveInputShapes(config_.model_config(), state);
  updater_.save(state);
  state.close();

  saveFittedColumns(config_.data_config(), staged.path());
  for (const auto& [name, content] : fixedFiles_) writeFile(staged.path() / name, content);
  for (const auto& [name, content] : more) writeFile(staged.path() / name, content);
  writeFile(staged.path() / kDoneFile, versionText());
  staged.commit();
  markLatest(saveDir_, folder);
}

/// `done` goes first, so that what a failure leaves behind is not taken for a checkpoint.
void Checkpoints::remove(const fs::path& folder) {
  if (!team_.leads()) return;
  std::error_code code;
  if (!fs::is_symlink(folder)) fs::remove(folder / kDoneFile, code);
  if (!code) team_.removeShards(folder.filename());
  if (!code) fs::remove_all(folder, code);
  if (code) LOG(WARNING) << "cannot delete " << folder.string() << ": " << code.message();
}

void Checkpoints::trustLatest() {
  trustsLatest_ = true;
  for (; keptCount_ > 0 && std::ssize(own_) > keptCount_; own_.pop_front()) remove(own_.front());
}

std::optional<fs::path> Checkpoints::latest() const {
  return own_.empty() ? std::nullopt : std::optional(own_.back());
}

std::optional<fs::path> Checkpoints::fallback() const {
  return trustsLatest_ || own_.size() < 2 ? std::nullopt : std::optional(own_[own_.size() - 2]);
}

}  // namespace paddle
