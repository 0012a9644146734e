#include "parameter/parameter_optimizer.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <algorithm>
#include <bit>

#include "math/row_moves.h"
#include "math/table_rows.h"
#include "parameter/pruning.h"
#include "parameter/row_table.h"
#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"

namespace paddle {

using namespace update_tensor;

namespace {

bool isState(const std::string& name) { return name != kValue && name != kGradient; }

}  // namespace

ParameterOptimizer::ParameterOptimizer(std::shared_ptr<Parameter> parameter, UpdatePlan plan)
    : parameter_(std::move(parameter)), plan_(std::move(plan)) {
  CHECK(parameter_->value()) << "parameter " << parameter_->name() << " has no storage";
}

void ParameterOptimizer::allocateFor(const std::vector<const UpdateFormula*>& formulas) {
  const Shape shape = parameter_->value().shape();
  std::map<std::string, int64_t> widths;
  for (const UpdateFormula* formula : formulas) widths.merge(formula->tensorWidths(shape.cols()));
  widths.erase(kValue);
  for (const auto& [name, width] : widths) stateNames_.push_back(name);

  if (RowTable* table = parameter_->table()) {
    table_ = table->shared_from_this();
    owner_ = table->newOwner();
    std::vector<RowTable::Field> fields;
    fields.reserve(widths.size());
    for (const auto& [name, width] : widths) fields.push_back({*owner_ + name, width});
    table->setFields(*owner_, fields);
    setBlank(kMask, std::bit_cast<uint32_t>(1.F));
  } else {
    for (const auto& [name, width] : widths) {
      own_[name] = Tensor::zeros(parameter_->value().device(), {shape.rows(), width});
    }
  }
}

NamedTensors ParameterOptimizer::tensors() const {
  NamedTensors all = {{kValue, parameter_->value()}};
  for (const std::string& name : stateNames_) all[name] = stateTensor(name);
  return all;
}

const Tensor& ParameterOptimizer::stateTensor(const std::string& name) const {
  return table_ ? table_->fields().at(*owner_ + name) : own_.at(name);
}

void ParameterOptimizer::setBlank(const std::string& name, uint32_t word) {
  if (table_ && std::ranges::count(stateNames_, name) > 0) table_->setBlank(*owner_ + name, word);
}

Tick ParameterOptimizer::tickAt(const Progress& progress, int64_t decaySteps) const {
  return {.rate = progress.rate * parameter_->config().learning_rate(),
          .batch = progress.batch,
          .decaySteps = decaySteps,
          .rowWidth = parameter_->value().cols(),
          .window = progress.windows.closed,
          .windowLength = progress.windows.length,
          .previousWindowLength = progress.windows.previousLength};
}

void ParameterOptimizer::start() {
  if (const auto ratio = plan_.settings.sparsityRatio) {
    prune(parameter_->value(), *ratio, stateTensor(kMask));
  }
}

void ParameterOptimizer::logClipping() const {
  static const Formula kMagnitudeTwice = Formula::of([](const Expr& gradient, const Expr& mask) {
    return std::vector<Expr>(2, abs(gradient * mask));
  });
  const auto threshold = static_cast<float>(plan_.settings.clipThreshold);
  if (threshold <= 0) return;
  const auto [rows, gradient] = inspectGradient(parameter_->gradient());
  if (!gradient || gradient.size() == 0) return;
  Operand mask = 1;
  if (plan_.settings.sparsityRatio) {
    mask = rows ? takeRows(stateTensor(kMask), rows) : stateTensor(kMask);
  }
  const Tensor results = Tensor::empty(gradient.device(), {2});
  map(kMagnitudeTwice, {gradient, mask},
      {maxOfAll(results.rowRange(0, 1)), sumOfAll(results.rowRange(1, 2))});
  const std::vector<float> maxAndSum = results.toVector<float>();
  LOG_IF(INFO, maxAndSum[0] > threshold) << fmt::format(
      "parameter={} need clipping by {} threshold={:g}, max grad={:g}, avg grad={:g}",
      parameter_->name(),
      parameter_->config().gradient_clipping_threshold() > 0 ? "local" : "global", threshold,
      maxAndSum[0], maxAndSum[1] / parameter_->size());
}

void ParameterOptimizer::save(StateWriter& state, const std::string& prefix) const {
  state.writeInteger(prefix + "owed_decay_steps", owedDecaySteps_);
  for (const std::string& name : plan_.step.tensorNames()) {
    if (isState(name)) state.writeTensor(prefix + name, stateTensor(name));
  }
}

void ParameterOptimizer::restore(const StateReader& state, const std::string& prefix) {
  owedDecaySteps_ = state.readInteger(prefix + "owed_decay_steps");
  for (const std::string& name : plan_.step.tensorNames()) {
    if (isState(name)) state.readTensor(prefix + name, stateTensor(name));
  }
}

}  // namespace paddle
