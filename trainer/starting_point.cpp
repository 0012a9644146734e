#include "trainer/starting_point.h"

#include <glog/logging.h>

#include <algorithm>
#include <sstream>

#include "parameter/row_window.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/cluster/team.h"
#include "trainer/fine_tuning.h"
#include "trainer/pass_folder.h"
#include "trainer/training_flags.h"
#include "trainer/word_vectors.h"
#include "utils/error.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;

StartingPoint findStartingPoint(const Job& job) {
  if (job.options.resume) {
    const std::optional<SavedPoint> latest = latestCheckpoint(job.saveDir);
    if (latest && latest->pass >= job.startPass) return {latest->folder, true, latest->pass};
  }
  const bool asksToResume = job.options.startPass.has_value() || job.startPass > 0;
  // An interrupted run continues with the flags it had, and those may name an initial model.
  if (asksToResume &&
      (job.initModelPath.empty() || isWhole(interruptedFolder(job.saveDir, job.startPass)))) {
    const auto folder = folderToResume(job.saveDir, job.startPass);
    return {folder, folder.has_value(), job.startPass};
  }
  if (job.initModelPath.empty()) return {};

  if (job.startPass > 0) {
    const fs::path previous = passFolder(job.saveDir, job.startPass - 1);
    if (fs::exists(previous / kStateFile)) {
      warnOnce(
          fmt::format("only values are loaded, from init_model_path; to resume from {} with its "
                      "optimizer state, give an empty --init_model_path=",
                      previous.string()));
    }
  }
  return {job.initModelPath, false, job.startPass};
}

void initializeParameters(const Job& job, const StartingPoint& start, NeuralNetwork& network) {
  const MissingParameter missing = job.options.missingParameter;
  if (start.resumes) return loadParameters(network, *start.model, missing);
  const auto staysHere = [](const auto& one) {
    return one->isStatic() || one->pattern() != nullptr;
  };
  // The updater will bring the values of trainer 0, whose files this machine need not have.
  if (!job.team.leads() && std::ranges::none_of(network.getParameters(), staysHere)) {
    return network.randParameters();
  }
  const TrainerConfig settings = settingsOf(job);
  LoadedRows loaded;
  if (start.model) {
    loaded = loadInitialModel(network, settings, *start.model, missing);
  } else {
    require(settings.replace().empty(), "replace: no model is loaded; expected an init_model_path");
    network.randParameters();
  }
  loadWordVectors(network, settings, loaded);
  requireFrozenWereLoaded(network, settings, loaded);
}

void loadParameters(NeuralNetwork& network, const fs::path& path, MissingParameter missing) {
  const auto model = StoredModel::open(path);
  LOG(INFO) << "Loading parameters from " << path.string();
  if (missing != MissingParameter::Fail) network.randParameters();  // also seeds growing tables
  standInFor(model->load(network.getParameters()), path, missing);
}

void standInFor(const ParameterList& absent, const fs::path& path, MissingParameter missing) {
  for (const auto& parameter : absent) {
    const std::string absence =
        fmt::format("{} has no {} for parameter '{}'", path.string(),
                    fs::is_directory(path) ? "file" : "values", parameter->name());
    require(missing != MissingParameter::Fail,
            "{}; --load_missing_parameter_strategy=rand or zero allows that", absence);
    const bool isZero = missing == MissingParameter::Zero && parameter->growingTable() == nullptr;
    if (isZero)
      setWholeValues(*parameter, [](int64_t, auto values) { std::ranges::fill(values, 0); });
    LOG(WARNING) << absence << ", so it starts " << (isZero ? "at zero" : "from its initialiser");
  }
}

std::vector<std::string> listedModels(const std::string& list) {
  constexpr int64_t kLargestList = 16 << 20;
  std::istringstream lines(readFile(list, kLargestList));
  std::vector<std::string> paths;
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) paths.push_back(line);
  }
  require(!paths.empty(), "{} names no model; expected one folder or file a line", list);
  return paths;
}

}  // namespace paddle
