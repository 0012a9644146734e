#include "trainer/scorer.h"

#include <glog/logging.h>

#include "gserver/dataproviders/columns/columns.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::unique_ptr<DataProvider> makeValidationData(const Job& job, uint64_t seed) {
  const TrainerConfig& config = job.file.config();
  ProviderOptions options = job.providerOptions(Random(seed).fork("validation data"));
  options.isTraining = false;
  if (!config.has_validation_data_config()) {
    return inContext(job.file.placeOf("data_config"), [&] {
      return makeValidationProvider(config.data_config(), config.model_config(), options);
    });
  }
  return inContext(job.file.placeOf("validation_data_config"), [&] {
    require(!hasValidation(config.data_config()),
            "data_config has a `validation` too; expected one of the two");
    return makeDataProvider(completeTestData(config.data_config(), config.validation_data_config()),
                            config.model_config(), options);
  });
}

}  // namespace

bool hasValidationData(const TrainerConfig& config) {
  return config.has_validation_data_config() || hasValidation(config.data_config());
}

Scorer::Scorer(const Job& job, uint64_t seed, Learner& learner, ProgressBar& bar, RunRecord& record)
    : learner_(learner), bar_(bar), record_(record) {
  if (hasValidationData(job.file.config())) {
    validation_.emplace(job, "validation", makeValidationData(job, seed), learner.network(),
                        learner.timers());
  }
  if (job.hasTestData()) {
    test_.emplace(job, seed, learner.network(), learner.timers());
  } else if (job.options.testPeriod > 0) {
    warnOnce("--test_period is ignored: the config has no test data");
  }
}

const Tally* Scorer::validate(int pass, const std::function<void()>& observe) {
  if (!validation_) return nullptr;
  score(*validation_, HeldOut::Validation, pass, 0, [&] {
    observe();
    return true;
  });
  return &validation_->tally();
}

void Scorer::test(int pass, int64_t batches, const StopSignals& stop) {
  if (!test_) return;
  learner_.updater().catchUp();  // also for a test that is given up, since it changes the values
  const auto goesOn = [&] { return stop.received() == 0; };
  if (goesOn()) score(*test_, HeldOut::Test, pass, batches, goesOn);
}

void Scorer::score(Tester& tester, HeldOut data, int pass, int64_t batches,
                   const std::function<bool()>& goesOn) {
  const char* title = data == HeldOut::Test ? "Test" : "Validation";
  const Tally& tally = tester.tally();
  bool isWhole = true;
  running_ = &tester;
  record_.startScoring();
  inContext(fmt::format("pass {}", pass), [&] {
    learner_.aside([&] {
      tester.start(pass);
      while (isWhole && tester.step()) {
        record_.observeBatch();
        bar_.showScoring(title, tally);
        isWhole = goesOn();
      }
    });
  });
  running_ = nullptr;
  if (!isWhole) return;
  learner_.network().onPassEnd();
  LOG(INFO) << fmt::format(" {} samples={} cost={:g} Eval: {}", title, tally.samples(),
                           tally.averageCost(), tally.evaluation());
  record_.addScore(data, batches, tally);
}

}  // namespace paddle
