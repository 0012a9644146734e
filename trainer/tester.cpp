#include "trainer/tester.h"

#include "trainer/carried_state.h"
#include "trainer/statistics.h"
#include "utils/error.h"

namespace paddle {

Tester::Tester(const Job& job, uint64_t seed, NeuralNetwork& network, JobTimers& timers)
    : logsLayers_(job.options.showLayerStats),
      carriesState_(job.options.carriesState),
      network_(network),
      timers_(timers),
      data_(job.makeTestData(seed)),
      tally_(network) {}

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
  if (!batch) {
    require(batches_ > 0, "the test data has no samples");
    return false;
  }
  isReading_ = false;
  inContext(fmt::format("test batch {}", ++batches_), [&] {
    const Arguments outputs = network_.forward(batch->slots, PassType::Test);
    if (carriesState_ && batches_ == 1) warnIfNothingIsCarried(network_);
    if (predictions_ != nullptr) predictions_->write(outputs);
    tally_.add(network_, predictions_ != nullptr ? 0 : finiteCost(network_, outputs), batch->size);
    if (logsLayers_) logLayerStatistics(network_);
  });
  return true;
}

}  // namespace paddle
