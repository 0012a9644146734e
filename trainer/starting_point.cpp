#include "trainer/starting_point.h"

#include <glog/logging.h>

#include "math/primitives.h"
#include "parameter/parameter_file.h"
#include "trainer/pass_folder.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace fs = std::filesystem;

StartingPoint findStartingPoint(const Job& job) {
  const bool asksToResume = job.options.startPass.has_value() || job.startPass > 0;
  // An interrupted run continues with the flags it had, and those may name an initial model.
  if (asksToResume &&
      (job.initModelPath.empty() || isWhole(interruptedFolder(job.saveDir, job.startPass)))) {
    const auto folder = folderToResume(job.saveDir, job.startPass);
    return {folder, folder.has_value()};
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
  return {job.initModelPath};
}

void initializeParameters(NeuralNetwork& network, const StartingPoint& start,
                          MissingParameter missing) {
  if (start.folder) {
    loadParameters(network, *start.folder, missing);
  } else {
    network.randParameters();
  }
}

void loadParameters(NeuralNetwork& network, const fs::path& folder, MissingParameter missing) {
  require(fs::is_directory(folder), "cannot load parameters from {}: {}", folder.string(),
          fs::exists(folder) ? "it is not a folder" : "it does not exist");
  LOG(INFO) << "Loading parameters from " << folder.string();
  if (missing == MissingParameter::Randomize) network.randParameters();

  for (const auto& parameter : network.getParameters()) {
    requireFileName(parameter->name());
    const fs::path path = folder / parameter->name();
    if (fs::exists(path)) {
      loadParameter(*parameter, path);
      continue;
    }
    require(missing != MissingParameter::Fail,
            "{} has no file for parameter '{}'; --load_missing_parameter_strategy=rand or zero "
            "allows that",
            folder.string(), parameter->name());
    if (missing == MissingParameter::Zero) fill(parameter->value(), 0);
    LOG(WARNING) << path.string() << " is absent, so the parameter starts "
                 << (missing == MissingParameter::Zero ? "at zero" : "from its initialiser");
  }
}

}  // namespace paddle
