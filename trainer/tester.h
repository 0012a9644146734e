#pragma once

#include <memory>

#include "trainer/job.h"
#include "trainer/job_timers.h"
#include "trainer/predictions.h"
#include "trainer/tally.h"

namespace paddle {

/// Runs the test data through a network, with the parameters as they are.
class Tester {
 public:
  Tester(const Job& job, uint64_t seed, NeuralNetwork& network, JobTimers& timers);
  /// For other data than the test data. Errors call it by `name`.
  Tester(const Job& job, std::string name, std::unique_ptr<DataProvider> data,
         NeuralNetwork& network, JobTimers& timers);

  /// From now on the outputs are written there, and count as no cost.
  void predictInto(Predictions& predictions) { predictions_ = &predictions; }

  void start(int pass);
  /// Tests one batch; false at the end of the data.
  bool step();

  int64_t batches() const { return batches_; }
  /// Of this trainer's part of the data.
  const Tally& tally() const { return tally_; }
  /// For all of the team, after their last batches: the tally of all parts. An Error if that is
  /// empty.
  const Tally& mergeTallies();

  /// After an Error: whether it came from the data rather than from the network.
  bool isReading() const { return isReading_; }

 private:
  Team& team_;
  std::string name_;
  bool isReading_ = false;
  bool logsLayers_;
  bool carriesState_;
  NeuralNetwork& network_;
  JobTimers& timers_;
  std::unique_ptr<DataProvider> data_;
  Predictions* predictions_ = nullptr;
  int64_t batches_ = 0;
  Tally tally_;
  Tally ofTeam_;
};

}  // namespace paddle
