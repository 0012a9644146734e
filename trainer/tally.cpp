#include "trainer/tally.h"

#include <cmath>

#include "math/primitives.h"
#include "parameter/state_file.h"
#include "utils/error.h"

namespace paddle {

double costOf(const Arguments& outputs) {
  double cost = 0;
  for (const Argument& output : outputs) {
    if (output.isDense()) cost += sumOf(output.value);
    if (output.sparse.values) cost += sumOf(output.sparse.values);
  }
  return cost;
}

double finiteCost(NeuralNetwork& network, const Arguments& outputs) {
  const double cost = costOf(outputs);
  if (std::isfinite(cost)) return cost;
  fail("the cost is not finite: {}",
       network.findNonFinite().value_or("the sum of the outputs overflows"));
}

void Tally::clear() {
  samples_ = 0;
  cost_ = 0;
  evaluator_->start();
}

void Tally::add(NeuralNetwork& network, double cost, int64_t samples) {
  samples_ += samples;
  cost_ += cost;
  network.eval(*evaluator_);
}

void Tally::add(const Tally& other) {
  samples_ += other.samples_;
  cost_ += other.cost_;
  evaluator_->addTotals(other.evaluator_->totals());
}

void Tally::save(StateWriter& state, const std::string& prefix) const {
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
