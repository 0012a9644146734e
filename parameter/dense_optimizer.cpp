#include "parameter/dense_optimizer.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <utility>

#include "math/map.h"
#include "parameter/pruning.h"
#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"

namespace paddle {
namespace {

using namespace update_tensor;

bool isState(const std::string& name) { return name != kValue && name != kGradient; }

}  // namespace

DenseOptimizer::DenseOptimizer(const OptimizationConfig& config,
                               std::shared_ptr<Parameter> parameter)
    : parameter_(std::move(parameter)), plan_(config, parameter_->config()) {
  const Tensor& value = parameter_->value();
  CHECK(value) << "parameter " << parameter_->name() << " has no storage";
  for (const std::string& name : plan_.step.tensorNames()) {
    if (isState(name) && !tensors_[name]) {
      tensors_[name] = Tensor::zeros(value.device(), value.shape());
    }
  }
}

void DenseOptimizer::start() {
  if (const auto ratio = plan_.settings.sparsityRatio) {
    prune(parameter_->value(), *ratio, tensors_.at(kMask));
  }
}

void DenseOptimizer::logClipping() const {
  static const Formula kMagnitudeTwice = Formula::of([](const Expr& gradient, const Expr& mask) {
    return std::vector<Expr>(2, abs(gradient * mask));
  });
  const auto threshold = static_cast<float>(plan_.settings.clipThreshold);
  if (threshold <= 0) return;
  const Tensor& gradient = parameter_->gradient().sum();
  const Operand mask = plan_.settings.sparsityRatio ? Operand(tensors_.at(kMask)) : Operand(1);
  const Tensor results = Tensor::empty(gradient.device(), {2});
  map(kMagnitudeTwice, {gradient, mask},
      {maxOfAll(results.rowRange(0, 1)), sumOfAll(results.rowRange(1, 2))});
  const std::vector<float> maxAndSum = results.toVector<float>();
  LOG_IF(INFO, maxAndSum[0] > threshold) << fmt::format(
      "parameter={} need clipping by {} threshold={:g}, max grad={:g}, avg grad={:g}",
      parameter_->name(),
      parameter_->config().gradient_clipping_threshold() > 0 ? "local" : "global", threshold,
      maxAndSum[0], maxAndSum[1] / gradient.size());
}

void DenseOptimizer::update(const Progress& progress) {
  ++owedDecaySteps_;
  const bool isDecayDue = progress.batchInPass % plan_.settings.decayPeriod == 0;
  tensors_[kGradient] = parameter_->gradient().sum();
  run(plan_.step, progress, isDecayDue ? std::exchange(owedDecaySteps_, 0) : 0);
  parameter_->gradient().clear();
}

void DenseOptimizer::catchUp(const Progress& progress) {
  const int64_t owed = std::exchange(owedDecaySteps_, 0);
  if (owed > 0 && plan_.catchUp) run(*plan_.catchUp, progress, owed);
}

void DenseOptimizer::run(const UpdateFormula& formula, const Progress& progress,
                         int64_t decaySteps) {
  tensors_[kValue] = parameter_->value();
  formula.run(tensors_, {.rate = progress.rate * parameter_->config().learning_rate(),
                         .batch = progress.batch,
                         .decaySteps = decaySteps});
}

std::string DenseOptimizer::describeState() const {
  std::string words = fmt::format("{} values", parameter_->size());
  for (const auto& [name, tensor] : tensors_) {
    if (isState(name)) words += ", " + name;
  }
  for (const auto& [setting, value] : plan_.step.dependencies()) {
    words += fmt::format(", {}={}", setting, value);
  }
  return words;
}

void DenseOptimizer::save(StateWriter& state, const std::string& prefix) const {
  state.writeInteger(prefix + "owed_decay_steps", owedDecaySteps_);
  for (const auto& [name, tensor] : tensors_) {
    if (isState(name)) state.writeTensor(prefix + name, tensor);
  }
}

void DenseOptimizer::restore(const StateReader& state, const std::string& prefix) {
  owedDecaySteps_ = state.readInteger(prefix + "owed_decay_steps");
  for (const auto& [name, tensor] : tensors_) {
    if (isState(name)) state.readTensor(prefix + name, tensor);
  }
}

}  // namespace paddle
