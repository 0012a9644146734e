// --job=time: measures training steps, and saves nothing.

#include <glog/logging.h>
#include <unistd.h>

#include "proto/trainer_config.pb.h"
#include "trainer/learner.h"
#include "trainer/starting_point.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int kWarmUpSteps = 10;
constexpr int kDefaultTimedSteps = 100;

Batch firstBatch(DataProvider& data, int64_t fullSize) {
  data.startPass(0);
  Batch batch = data.next().value_or(Batch());
  require(batch.size >= fullSize,
          "the first batch of the training data has {} samples; timing needs a full one of {}",
          batch.size, fullSize);
  return batch;
}

}  // namespace

void runTimeJob(const Job& job) {
  const Options& options = job.options;
  Learner learner(job, job.seed());
  const std::unique_ptr<DataProvider> data = job.makeTrainingData(job.seed());
  initializeParameters(job, findStartingPoint(job), learner.network());
  learner.updater().start();
  learner.updater().startPass(0);

  const int64_t fullSize = job.file.config().opt_config().batch_size();
  Batch batch = firstBatch(*data, fullSize);
  Tally tally(learner.network());
  for (int step = 0; step < kWarmUpSteps; ++step) learner.step(batch, tally);
  tally.settle();

  Timer timer;
  const int timedSteps = options.testPeriod > 0 ? options.testPeriod : kDefaultTimedSteps;
  while (timer.count < timedSteps) {
    if (options.feedData) {
      std::optional<Batch> next = learner.timers().nextBatch(*data);
      batch = next && next->size >= fullSize ? *std::move(next) : firstBatch(*data, fullSize);
    }
    const Stopwatch watch;
    learner.step(batch, tally);
    if (timer.count + 1 == timedSteps) tally.settle();  // a GPU may be many steps behind
    timer.add(watch.seconds());
  }

  constexpr double kMilliseconds = 1e3;
  LOG(INFO) << fmt::format("Stat=FwdBwd TID={} total={:g} avg={:g} max={:g} min={:g} count={}",
                           gettid(), timer.total * kMilliseconds,
                           timer.total / timer.count * kMilliseconds, timer.longest * kMilliseconds,
                           timer.shortest * kMilliseconds, timer.count);
  if (options.profile) learner.timers().log(learner.network());
}

}  // namespace paddle
