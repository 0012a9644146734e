#include "trainer/checkpoints.h"

#include <glog/logging.h>

#include <set>
#include <utility>

#include "math/primitives.h"
#include "parameter/parameter_file.h"
#include "parameter/state_file.h"
#include "proto/trainer_config.pb.h"
#include "trainer/pass_folder.h"
#include "trainer/version.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

bool isReserved(const std::string& name) {
  return name == kDoneFile || name == kConfigNameFile || name == kStateFile || name == kFittedFile;
}

/// `done` goes first, so that what a failure leaves behind is not taken for a checkpoint.
void removeCheckpoint(const fs::path& folder) {
  std::error_code code;
  if (!fs::is_symlink(folder)) fs::remove(folder / kDoneFile, code);
  if (!code) fs::remove_all(folder, code);
  if (code) LOG(WARNING) << "cannot delete " << folder.string() << ": " << code.message();
}

}  // namespace

Checkpoints::Checkpoints(const Job& job, const ParameterList& parameters, ParameterUpdater& updater,
                         SaveProgress saveProgress)
    : saveDir_(job.saveDir),
      data_(job.file.config().data_config()),
      keepsOnlyLatest_(job.options.saveOnlyOne),
      parameters_(parameters),
      updater_(updater),
      saveProgress_(std::move(saveProgress)) {
  copyConfigs(job.file);
  checkNames();
  if (const fs::path first = passFolder(saveDir_, job.startPass); isWhole(first)) {
    warnOnce(
        fmt::format("{} is from an earlier run: this one replaces the passes that it saves, and "
                    "leaves any later ones",
                    first.string()));
  }
  inContext(fmt::format("save_dir {} is not writable", saveDir_.string()), [&] {
    const StagedFolder trial(passFolder(saveDir_, job.startPass));
    writeFile(trial.path() / kDoneFile, "trial");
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

void Checkpoints::savePass(int pass) {
  save(passFolder(saveDir_, pass));
  // Left in place, these would be preferred to the new checkpoint by --start_pass.
  for (const fs::path& folder : interruptedFoldersUpTo(saveDir_, pass + 1)) {
    removeCheckpoint(folder);
  }
}

void Checkpoints::savePart(int pass, int64_t part) { save(partFolder(saveDir_, pass, part)); }

void Checkpoints::saveInterrupted(int pass) { save(interruptedFolder(saveDir_, pass)); }

void Checkpoints::save(const fs::path& folder) {
  LOG(INFO) << "Saving parameters to " << folder.string();
  StagedFolder staged(folder);
  updater_.useAverages();
  writeParameters(staged.path());
  updater_.useRawValues();

  StateWriter state(staged.path() / kStateFile);
  saveProgress_(state);
  updater_.save(state);
  state.close();

  saveFittedColumns(data_, staged.path());
  for (const auto& [name, content] : fixedFiles_) writeFile(staged.path() / name, content);
  writeFile(staged.path() / kDoneFile, versionText());
  staged.commit();

  if (latest_ == folder) return;
  trustLatest();
  fallback_ = std::exchange(latest_, folder);
}

void Checkpoints::trustLatest() {
  if (keepsOnlyLatest_ && fallback_) removeCheckpoint(*fallback_);
  fallback_.reset();
}

void Checkpoints::writeParameters(const fs::path& folder) const {
  for (const auto& parameter : parameters_) {
    require(allFinite(parameter->value()),
            "parameter '{}' holds a NaN or an infinity, so the model was not saved",
            parameter->name());
    saveParameter(*parameter, folder / parameter->name());
  }
}

}  // namespace paddle
