#include "trainer/learner.h"

#include "proto/trainer_config.pb.h"
#include "trainer/carried_state.h"
#include "trainer/cluster/team.h"
#include "trainer/learning_checks.h"
#include "trainer/statistics.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Dropout draws by the number of the step, so each trainer counts from a number of its own.
uint64_t firstStepOf(const Team& team) { return static_cast<uint64_t>(team.id()) << 40; }

}  // namespace

Learner::Learner(const Job& job, uint64_t seed)
    : team_(job.team),
      logsLayers_(job.options.showLayerStats),
      carriesState_(job.options.carriesState),
      network_(job.makeNetwork(seed)) {
  if (carriesState_) network_->resetState();
  updater_ = inContext(job.file.path(), [&] {
    return team_.makeUpdater(job.file.config().opt_config(), *network_);
  });
  setSteps(0);
  unreportedCosts_ = unreportedCosts(*network_);
  for (const std::string& cost : unreportedCosts_) {
    network_->keepLayerOutput(cost);
    warnOnce(fmt::format("cost '{}' is trained but is no output, so reports leave it out", cost));
  }
}

void Learner::step(const Batch& batch, Tally& tally, bool logParameters) {
  team_.prefetch(batch.slots, PassType::Train);
  tally.addTraining(*network_, batch, unreportedCosts_);
  if (carriesState_ && !hasStepped_) warnIfNothingIsCarried(*network_);
  if (logsLayers_) logLayerStatistics(*network_);

  updater_->startBatch(batch.size);
  std::vector<std::string> unreached;
  network_->backward([&](Parameter& parameter) {
    if (!hasStepped_ && !parameter.gradient().hasContributions())
      unreached.push_back(parameter.name());
    if (logParameters) logParameterStatistics(parameter);
    const Stopwatch watch;
    updater_->update(parameter);
    timers_.updates.add(watch.seconds());
  });
  if (!std::exchange(hasStepped_, true)) requireGradientsArrive(*network_, unreached);
  const Stopwatch watch;
  updater_->finishBatch();
  timers_.updates.add(watch.seconds());
}

bool Learner::stepWithoutBatch() {
  if (!team_.stepWithoutBatch()) return false;
  setSteps(steps() + 1);
  return true;
}

uint64_t Learner::steps() const { return network_->trainingStep() - firstStepOf(team_); }

void Learner::setSteps(uint64_t steps) { network_->setTrainingStep(firstStepOf(team_) + steps); }

void Learner::aside(const std::function<void()>& passes) {
  CarriedState carried = network_->getState();
  updater_->useAverages();
  passes();
  updater_->useRawValues();
  if (carriesState_) network_->setState(std::move(carried));
}

}  // namespace paddle
