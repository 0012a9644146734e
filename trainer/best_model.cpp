#include "trainer/best_model.h"

#include <glog/logging.h>

#include "gserver/dataproviders/columns/columns.h"
#include "parameter/stored_model.h"
#include "trainer/checkpoints.h"
#include "trainer/cluster/team.h"
#include "trainer/pass_folder.h"
#include "trainer/scorer.h"
#include "trainer/training_flags.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr const char* kNeedsValidation =
    "there is no validation data, and test data never steers training; expected `validation` in "
    "the data, or a validation_data_config";

}  // namespace

BestModel::BestModel(const Job& job, Learner& learner) : job_(job), learner_(learner) {
  const TrainerConfig settings = settingsOf(job);
  const bool validates = hasValidationData(settings);
  inContext("early_stopping", [&] {
    require(validates || !settings.has_early_stopping(), kNeedsValidation);
    EarlyStoppingConfig config = settings.early_stopping();
    if (!settings.has_early_stopping()) config.set_patience(0);
    if (validates) stopping_.emplace(config, learner.network());
  });
  inContext("decision_threshold", [&] {
    if (!settings.has_decision_threshold()) return;
    threshold_.emplace(settings.decision_threshold(), learner.network(), settings.data_config());
    require(validates || !threshold_->isChosen(), kNeedsValidation);
  });
  const bool byDefault = validates || threshold_ || usesColumns(settings.data_config());
  if (settings.has_save_best() ? settings.save_best() : byDefault) path_ = job.saveDir / kBestFile;
}

void BestModel::start(bool resumes) {
  if (path_.empty()) return;
  std::error_code absent;
  const bool exists = std::filesystem::exists(path_, absent);
  if (exists && !resumes) {
    warnOnce(fmt::format("{} is from an earlier run, and will be replaced", path_.string()));
  }
  if (!stopping_) {
    LOG(INFO) << "There is no validation data, so " << path_.string()
              << " will be the latest model";
    return;
  }
  if (!exists && stopping_->best()) {
    warnOnce(fmt::format("{} does not exist, so only the passes from here on count for the best",
                         path_.string()));
    stopping_->forget();
  }
  LOG(INFO) << fmt::format("{} will be the pass with {} on the validation data", path_.string(),
                           stopping_->describe());
}

void BestModel::observeBatch() {
  if (threshold_) threshold_->observeBatch();
}

bool BestModel::finishPass(int pass, const Tally* validation) {
  if (validation != nullptr && threshold_) {
    job_.team.addUp(*threshold_);
    threshold_->finishValidation();
  }
  const bool isBest = validation != nullptr && stopping_->add(pass, *validation);
  if (!path_.empty() && (isBest || validation == nullptr)) job_.team.save("", [&] { write(); });
  return isBest;
}

void BestModel::write() {
  TrainerConfig config = job_.file.config();
  config.clear_replace();  // or a run that starts from this model would discard its head
  if (threshold_) *config.mutable_decision_threshold() = threshold_->config();

  LOG(INFO) << fmt::format("Saving the {} model to {}", stopping_ ? "best" : "latest",
                           path_.string());
  const ParameterList& parameters = learner_.network().getParameters();
  learner_.updater().useAverages();
  requireFinite(parameters);
  saveModelFile(path_, config, parameters);
  learner_.updater().useRawValues();
}

std::optional<std::string> BestModel::reasonToStop() const {
  if (!stopping_ || !stopping_->hasGivenUp()) return std::nullopt;
  const int64_t passes = stopping_->passesWithoutGain();
  return fmt::format("the validation {} has not improved for {} pass{}", stopping_->metric(),
                     passes, passes == 1 ? "" : "es");
}

void BestModel::finish() const {
  if (!stopping_ || !stopping_->best()) return;
  const auto [pass, value] = *stopping_->best();
  LOG(INFO) << fmt::format("The best pass is {}, with a validation {} of {:g}{}", pass,
                           stopping_->metric(), value,
                           path_.empty() ? "" : "; its model is " + path_.string());
}

void BestModel::save(StateWriter& state) const {
  if (stopping_) stopping_->save(state);
}

void BestModel::restore(const StateReader& state) {
  if (stopping_) stopping_->restore(state);
}

}  // namespace paddle
