#include "trainer/tally.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "math/device.h"
#include "parameter/state_file.h"
#include "utils/error.h"

namespace paddle {
namespace {

std::vector<Tensor> floatsOf(const Arguments& outputs) {
  std::vector<Tensor> floats;
  for (const Argument& output : outputs) {
    if (output.isDense()) floats.push_back(output.value);
    if (output.sparse.values) floats.push_back(output.sparse.values);
  }
  return floats;
}

Tensor sumOnDevice(const Tensor& values) {
  static const Formula kItself = Formula::of([](const Expr& x) { return x; });
  Tensor sum = Tensor::empty(values.device(), {1});
  map(kItself, {values}, {sumOfAll(sum)});
  return sum;
}

}  // namespace

double costOf(const Arguments& outputs) {
  double cost = 0;
  for (const Tensor& values : floatsOf(outputs)) cost += sumOf(values);
  return cost;
}

double finiteCost(NeuralNetwork& network, const Arguments& outputs) {
  const double cost = costOf(outputs);
  if (std::isfinite(cost)) return cost;
  fail("the cost is not finite: {}",
       network.findNonFinite().value_or("the sum of the outputs overflows"));
}

void Tally::clear() {
  settle();
  samples_ = 0;
  cost_ = 0;
  evaluator_->start();
}

void Tally::add(NeuralNetwork& network, double cost, int64_t samples) {
  samples_ += samples;
  cost_ += cost;
  network.eval(*evaluator_);
}

void Tally::addTraining(NeuralNetwork& network, const Batch& batch,
                        const std::vector<std::string>& unreported) {
  const bool defers = !std::exchange(followsCheckpoint_, false) && defers_;
  const DeferredReads::Scope scope(defers ? &reads_ : nullptr);
  takeCost(network, network.forward(batch.slots, PassType::Train), true);
  for (const std::string& name : unreported) {
    takeCost(network, {network.getLayerOutput(name)}, false);
  }
  add(network, 0, batch.size);
  reads_.finishBatch(fmt::format("batch {}", nextBatch_++));
}

void Tally::takeCost(NeuralNetwork& network, const Arguments& outputs, bool counts) {
  const std::vector<Tensor> floats = floatsOf(outputs);
  const auto isOnGpu = [](const Tensor& values) { return values.device().isGpu(); };
  if (DeferredReads::current() == nullptr || std::ranges::none_of(floats, isOnGpu)) {
    const double cost = finiteCost(network, outputs);
    if (counts) cost_ += cost;
    return;
  }
  std::vector<Tensor> sums;
  for (const Tensor& values : floats) {
    if (values.size() > 0) sums.push_back(reads_.promise(sumOnDevice(values)));
  }
  reads_.then([this, sums = std::move(sums), counts] {
    double cost = 0;
    for (const Tensor& sum : sums) cost += sum.host<const float>().front();
    require(std::isfinite(cost),
            "the cost is not finite. The GPU has gone on since; with --synchronous the run stops "
            "at that batch, and names the layer");
    if (counts) cost_ += cost;
  });
}

double Tally::averageCost() const {
  settle();
  return cost_ / static_cast<double>(samples_);
}

const Evaluator& Tally::evaluator() const {
  settle();
  return *evaluator_;
}

void Tally::add(const Tally& other) {
  other.settle();
  samples_ += other.samples_;
  cost_ += other.cost_;
  evaluator_->addTotals(other.evaluator_->totals());
}

std::vector<double> Tally::totals() const {
  std::vector<double> all = evaluator().totals();
  all.insert(all.begin(), {static_cast<double>(samples_), cost_});
  return all;
}

void Tally::addTotals(std::span<const double> totals) {
  require(totals.size() >= 2, "a tally is given {} totals; expected 2 or more", totals.size());
  samples_ += static_cast<int64_t>(totals[0]);
  cost_ += totals[1];
  evaluator_->addTotals(totals.subspan(2));
}

void Tally::save(StateWriter& state, const std::string& prefix) const {
  settle();
  followsCheckpoint_ = true;
  state.writeInteger(prefix + "samples", samples_);
  state.writeDouble(prefix + "cost", cost_);
  state.writeDoubles(prefix + "evaluators", evaluator_->totals());
}

void Tally::restore(const StateReader& state, const std::string& prefix) {
  clear();
  samples_ = state.readInteger(prefix + "samples");
  cost_ = state.readDouble(prefix + "cost");
  evaluator_->addTotals(state.readDoubles(prefix + "evaluators"));
}

}  // namespace paddle
