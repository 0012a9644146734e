#include "trainer/learner.h"

#include "proto/trainer_config.pb.h"
#include "trainer/statistics.h"
#include "utils/error.h"

namespace paddle {

Learner::Learner(const Job& job, uint64_t seed)
    : logsLayers_(job.options.showLayerStats), network_(job.makeNetwork(seed)) {
  updater_ = inContext(job.file.path(), [&] {
    return makeLocalUpdater(job.file.config().opt_config(), network_->getParameters(),
                            {.logClipping = job.options.logClipping});
  });
}

void Learner::step(const Batch& batch, Tally& tally, bool logParameters) {
  const double cost = finiteCost(*network_, network_->forward(batch.slots, PassType::Train));
  tally.add(*network_, cost, batch.size);
  if (logsLayers_) logLayerStatistics(*network_);

  updater_->startBatch(batch.size);
  network_->backward([this, logParameters](Parameter& parameter) {
    if (logParameters) logParameterStatistics(parameter);
    const Stopwatch watch;
    updater_->update(parameter);
    timers_.updates.add(watch.seconds());
  });
  const Stopwatch watch;
  updater_->finishBatch();
  timers_.updates.add(watch.seconds());
}

}  // namespace paddle
