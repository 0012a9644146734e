#pragma once

#include <functional>
#include <memory>

#include "parameter/updater.h"
#include "trainer/job.h"
#include "trainer/job_timers.h"
#include "trainer/tally.h"

namespace paddle {

/// A network with its updater: what turns one batch into new parameter values.
class Learner {
 public:
  Learner(const Job& job, uint64_t seed);

  NeuralNetwork& network() { return *network_; }
  ParameterUpdater& updater() { return *updater_; }
  JobTimers& timers() { return timers_; }

  /// Counts the batch in `tally` and learns from it. A cost that is not finite is an Error: on the
  /// host before any update, and on a GPU when the tally is next read.
  void step(const Batch& batch, Tally& tally, bool logParameters = false);
  /// With no batch left: takes part in the step of the team's other trainers, if they take one.
  bool stepWithoutBatch();
  /// How many steps the run has taken.
  uint64_t steps() const;
  void setSteps(uint64_t steps);
  /// Runs forward passes that are no part of training: with the averaged values, if there are any,
  /// and leaving the carried state as it was.
  void aside(const std::function<void()>& passes);

 private:
  Team& team_;
  bool logsLayers_;
  bool carriesState_;
  std::unique_ptr<NeuralNetwork> network_;
  std::unique_ptr<ParameterUpdater> updater_;
  JobTimers timers_;
  std::vector<std::string> unreportedCosts_;
  bool hasStepped_ = false;
};

}  // namespace paddle
