#pragma once

#include <functional>
#include <optional>

#include "trainer/learner.h"
#include "trainer/progress_bar.h"
#include "trainer/report/run_record.h"
#include "trainer/stop_signals.h"
#include "trainer/tester.h"

namespace paddle {

bool hasValidationData(const TrainerConfig& config);

/// Scores a model that is being trained on the validation and the test data, and reports it. All of
/// the team take part, and get the same figures.
class Scorer {
 public:
  Scorer(const Job& job, uint64_t seed, Learner& learner, ProgressBar& bar, RunRecord& record);

  /// After `pass`, with `observe` called after each forward. Null if there is no such data. No
  /// signal cuts it short, since a resumed run would have to decide without it.
  const Tally* validate(int pass, const std::function<void()>& observe);
  /// After `batches` batches of `pass`, or with 0 after all. A signal gives it up.
  void test(int pass, int64_t batches, const StopSignals& stop);

  /// After an Error: whether it came from the data rather than from the network.
  bool isReading() const { return running_ != nullptr && running_->isReading(); }

 private:
  /// `goesOn` is asked after each batch. Null if it has said no.
  const Tally* score(Tester& tester, HeldOut data, int pass, int64_t batches,
                     const std::function<bool()>& goesOn);

  Team& team_;
  Learner& learner_;
  ProgressBar& bar_;
  RunRecord& record_;
  std::optional<Tester> validation_;
  std::optional<Tester> test_;
  const Tester* running_ = nullptr;
};

}  // namespace paddle
