#include "trainer/tester.h"

#include "trainer/carried_state.h"
#include "trainer/cluster/team.h"
#include "trainer/statistics.h"
#include "utils/error.h"

namespace paddle {

Tester::Tester(const Job& job, uint64_t seed, NeuralNetwork& network, JobTimers& timers)
    : Tester(job, "test", job.makeTestData(seed), network, timers) {}

Tester::Tester(const Job& job, std::string name, std::unique_ptr<DataProvider> data,
               NeuralNetwork& network, JobTimers& timers)
    : team_(job.team),
      name_(std::move(name)),
      logsLayers_(job.options.showLayerStats),
      carriesState_(job.options.carriesState),
      network_(network),
      timers_(timers),
      data_(std::move(data)),
      tally_(network),
      ofTeam_(network) {}

void Tester::start(int pass) {
  isReading_ = true;
  data_->startPass(pass);
  batches_ = 0;
  tally_.clear();
  if (carriesState_) network_.resetState();
}

bool Tester::step() {
  isReading_ = true;
  const std::optional<Batch> batch = timers_.nextBatch(*data_);
  if (!batch) return false;
  isReading_ = false;
  inContext(fmt::format("{} batch {}", name_, ++batches_), [&] {
    team_.prefetch(batch->slots, PassType::Test);
    const Arguments outputs = network_.forward(batch->slots, PassType::Test);
    if (carriesState_ && batches_ == 1) warnIfNothingIsCarried(network_);
    if (predictions_ != nullptr) predictions_->write(outputs);
    tally_.add(network_, predictions_ != nullptr ? 0 : finiteCost(network_, outputs), batch->size);
    if (logsLayers_) logLayerStatistics(network_);
  });
  return true;
}

const Tally& Tester::mergeTallies() {
  const Tally& merged = team_.merge(tally_, ofTeam_);
  require(merged.samples() > 0, "the {} data has no samples", name_);
  return merged;
}

}  // namespace paddle
