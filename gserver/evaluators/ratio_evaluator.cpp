#include "gserver/evaluators/ratio_evaluator.h"

#include "utils/error.h"

namespace paddle {

void RatioEvaluator::eval(const LayerOutputs& outputs) {
  inContext(fmt::format("evaluator '{}'", config_.name()), [&] {
    Arguments inputs;
    for (const std::string& layer : config_.input_layers()) {
      const Argument& input = inputs.emplace_back(outputs(layer));
      require(input.rows() == inputs.front().rows(),
              "input '{}' has {} rows; expected {}, as '{}' has", layer, input.rows(),
              inputs.front().rows(), config_.input_layers(0));
    }
    addTotals(measure(inputs));
  });
}

std::string RatioEvaluator::report() const {
  return fmt::format("{}={:g}", config_.name(), value());
}

double RatioEvaluator::getValue(const std::string& key) const {
  checkKey(key);
  return value();
}

std::string RatioEvaluator::getType(const std::string& key) const {
  checkKey(key);
  return config_.type();
}

void RatioEvaluator::addTotals(std::span<const double> totals) {
  require(totals.size() == totals_.size(), "evaluator '{}' is given {} totals; expected {}",
          config_.name(), totals.size(), totals_.size());
  totals_[0] += totals[0];
  totals_[1] += totals[1];
}

void RatioEvaluator::checkKey(const std::string& key) const {
  require(key == config_.name(), "No such key {}", key);
}

}  // namespace paddle
