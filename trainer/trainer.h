#pragma once

#include <memory>

#include "trainer/best_model.h"
#include "trainer/checkpoints.h"
#include "trainer/learner.h"
#include "trainer/pass_report.h"
#include "trainer/scorer.h"
#include "trainer/starting_point.h"
#include "trainer/stop_signals.h"

namespace paddle {

/// The train job: passes over the data, with their reports, tests and checkpoints. Each trainer of
/// a team runs one, in step with the others.
class Trainer {
 public:
  /// `state` is that of the checkpoint which `start` resumes, if it has one.
  Trainer(const Job& job, const StartingPoint& start, StateReader* state);

  /// Returns the exit status.
  int run();

 private:
  void restoreProgress(StateReader& state);
  void restorePlaceInPass(const StateReader& state);
  void restoreOwnProgress(const StateReader& state);
  void restoreCarriedState(const StateReader& state);
  void saveProgress(StateWriter& state) const;
  void saveOwnProgress(StateWriter& state) const;
  Checkpoints::Files progressOfTeam();

  bool hasPassesLeft() const;
  /// Returns false if a signal ended the pass early.
  bool trainBatches(const StopSignals& stop);
  void skipFinishedBatches();
  /// Returns false at the end of the data.
  bool step();
  void trainBatch(const Batch& batch);
  void testAndSaveInsidePass(const StopSignals& stop);
  void finishPass(const StopSignals& stop);
  void validate(int pass);
  void finishRun();
  void saveInterrupted();
  std::string lastGoodCheckpoint() const;

  const Job& job_;
  const Options& options_;
  Team& team_;
  uint64_t seed_;
  Learner learner_;
  NeuralNetwork& network_;
  ParameterUpdater& updater_;
  std::unique_ptr<DataProvider> data_;
  RunRecord record_;
  ProgressBar bar_;
  BestModel best_;
  Scorer scorer_;
  PassReport report_;
  Checkpoints checkpoints_;
  /// The pass of the next batch, and the first that this run will not reach.
  int pass_;
  int endPass_;
  /// A flag said where to end, so `--resume` cannot learn it from the config.
  bool savesEnd_;
  bool resumes_;
};

}  // namespace paddle
