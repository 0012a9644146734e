#include "trainer/scorer.h"

#include <glog/logging.h>

#include "gserver/dataproviders/columns/columns.h"
#include "proto/trainer_config.pb.h"
#include "trainer/cluster/own_data.h"
#include "trainer/cluster/team.h"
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
      return makeOwnData(job, "validation", config.data_config(), options, [&](const auto& own) {
        return makeValidationProvider(config.data_config(), config.model_config(), own);
      });
    });
  }
  return inContext(job.file.placeOf("validation_data_config"), [&] {
    require(!hasValidation(config.data_config()),
            "data_config has a `validation` too; expected one of the two");
    return makeOwnData(job, "validation",
                       completeTestData(config.data_config(), config.validation_data_config()),
                       options);
  });
}

}  // namespace

bool hasValidationData(const TrainerConfig& config) {
  return config.has_validation_data_config() || hasValidation(config.data_config());
}

Scorer::Scorer(const Job& job, uint64_t seed, Learner& learner, ProgressBar& bar, RunRecord& record)
    : team_(job.team), learner_(learner), bar_(bar), record_(record) {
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
  return score(*validation_, HeldOut::Validation, pass, 0, [&] {
    observe();
    return true;
  });
}

void Scorer::test(int pass, int64_t batches, const StopSignals& stop) {
  if (!test_) return;
  learner_.updater().catchUp();  // also for a test that is given up, since it changes the values
  const auto goesOn = [&] { return stop.received() == 0; };
  if (team_.allSay(goesOn())) score(*test_, HeldOut::Test, pass, batches, goesOn);
}

const Tally* Scorer::score(Tester& tester, HeldOut data, int pass, int64_t batches,
                           const std::function<bool()>& goesOn) {
  const char* title = data == HeldOut::Test ? "Test" : "Validation";
  bool isWhole = true;
  const auto scoreOwnPart = [&] {
    tester.start(pass);
    while (isWhole && tester.step()) {
      record_.observeBatch();
      bar_.showScoring(title, tester.tally());
      isWhole = goesOn();
    }
  };
  running_ = &tester;
  record_.startScoring();
  const Tally* tally = inContext(fmt::format("pass {}", pass), [&] {
    team_.failTogether([&] { learner_.aside(scoreOwnPart); }, [&] { return tester.isReading(); });
    return team_.allSay(isWhole) ? &tester.mergeTallies() : nullptr;
  });
  running_ = nullptr;
  if (tally == nullptr) return nullptr;
  learner_.network().onPassEnd();
  LOG(INFO) << fmt::format(" {} samples={} cost={:g} Eval: {}", title, tally->samples(),
                           tally->averageCost(), tally->evaluation());
  record_.addScore(data, batches, *tally);
  return tally;
}

}  // namespace paddle
