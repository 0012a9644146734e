#include "parameter/dense_optimizer.h"

#include <utility>

#include "math/device.h"
#include "math/row_moves.h"
#include "math/table_rows.h"

namespace paddle {

DenseOptimizer::DenseOptimizer(const OptimizationConfig& config,
                               const std::shared_ptr<Parameter>& parameter)
    : ParameterOptimizer(parameter, UpdatePlan(config, parameter->config())),
      allRowsMove_(!plan_.unusedRowsRest()) {
  allocateFor({&plan_.step});
}

void DenseOptimizer::update(const Progress& progress) {
  ++owedDecaySteps_;
  const bool isDecayDue = progress.batchInPass % plan_.settings.decayPeriod == 0;
  const Tick tick = tickAt(progress, isDecayDue ? std::exchange(owedDecaySteps_, 0) : 0);
  if (const TransposedProduct* product = parameter_->gradient().onlyProduct()) {
    plan_.step.run(tensors(), *product, tick);
    allRowsMove_ = true;
    return parameter_->gradient().clear();
  }
  const auto [rows, gradient] = gradientForUpdate(parameter_->gradient());
  if (rows) {
    if (!plan_.idleRowsRest()) stepIdleRows(rows, tick);
    plan_.step.runOnRows(tensors(), rows, gradient, tick);
  } else {
    NamedTensors all = tensors();
    all[update_tensor::kGradient] = gradient;
    plan_.step.run(all, tick);
    if (gradient) allRowsMove_ = true;
  }
  parameter_->gradient().clear();
}

void DenseOptimizer::stepIdleRows(const Tensor& touched, const Tick& tick) {
  // Picking rows would make a GPU wait.
  if (!allRowsMove_ && !touched.device().isGpu()) {
    const std::vector<int64_t> idle = wake(touched);
    plan_.step.runOnRows(tensors(), rowNumbersOn(touched.device(), idle), {}, tick);
    // From there on, one sweep over everything is faster than picking rows.
    allRowsMove_ = 2 * std::ssize(idle) > parameter_->value().rows();
    return;
  }
  NamedTensors before;
  for (const auto& [name, tensor] : tensors()) before[name] = takeRows(tensor, touched);
  plan_.step.run(tensors(), tick);
  for (const auto& [name, tensor] : tensors()) putRows(before.at(name), touched, tensor);
}

std::vector<int64_t> DenseOptimizer::wake(const Tensor& touched) {
  const std::vector<int64_t> rows = touched.toVector<int64_t>();
  isMoving_.resize(parameter_->value().rows());
  for (const int64_t row : rows) isMoving_[row] = false;
  std::erase_if(movingRows_, [&](int64_t row) { return !isMoving_[row]; });
  std::vector<int64_t> idle = movingRows_;
  for (const int64_t row : rows) isMoving_[row] = true;
  movingRows_.insert(movingRows_.end(), rows.begin(), rows.end());
  return idle;
}

void DenseOptimizer::catchUp(const Progress& progress) {
  const int64_t owed = std::exchange(owedDecaySteps_, 0);
  if (owed == 0 || !plan_.catchUp) return;
  plan_.catchUp->run(tensors(), tickAt(progress, owed));
}

void DenseOptimizer::restore(const StateReader& state, const std::string& prefix) {
  ParameterOptimizer::restore(state, prefix);
  allRowsMove_ = true;
}

}  // namespace paddle
