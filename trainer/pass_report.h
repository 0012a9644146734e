#pragma once

#include "trainer/job.h"
#include "trainer/progress_bar.h"
#include "trainer/report/run_record.h"
#include "trainer/tally.h"

namespace paddle {

/// How far a training pass has come, and the lines that say so. Those are of this trainer's data;
/// the run's record gets the figures of the whole team.
class PassReport {
 public:
  PassReport(const Job& job, const NeuralNetwork& network, ProgressBar& bar, RunRecord& record);

  int64_t batches() const { return batches_; }
  int64_t samples() const { return earlier_.samples() + recent_.samples(); }

  /// Where the next batch is counted. It joins the pass's figures at the next line, so that the
  /// evaluators see each batch once.
  Tally& recent();
  /// Where the averaged model's score on the next batch is counted; null if it is not wanted.
  Tally* averaged();

  void finishBatch();
  /// Logs the pass's line, and starts again from nothing.
  void finishPass(int pass);

  void save(StateWriter& state) const;
  void restore(const StateReader& state);

 private:
  void finishLogPeriod();

  const Options& options_;
  Team& team_;
  Console& console_;
  ProgressBar& bar_;
  RunRecord& record_;
  int64_t batches_ = 0;
  Tally earlier_;
  Tally recent_;
  Tally averaged_;
  Tally ofTeam_;
};

}  // namespace paddle
