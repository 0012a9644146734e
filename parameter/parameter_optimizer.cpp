#include "parameter/parameter_optimizer.h"

#include <fmt/core.h>
#include <glog/logging.h>

#include <bit>

#include "math/row_moves.h"
#include "math/table_rows.h"
#include "parameter/pruning.h"
#include "parameter/row_table.h"
#include "parameter/state_file.h"
#include "proto/parameter_config.pb.h"

namespace paddle {

using namespace update_tensor;

static_assert(std::string_view(kValue) == RowTable::kValues);

ParameterOptimizer::ParameterOptimizer(std::shared_ptr<Parameter> parameter, UpdatePlan plan)
    : parameter_(std::move(parameter)), plan_(std::move(plan)) {
  CHECK(parameter_->value()) << "parameter " << parameter_->name() << " has no storage";
}

void ParameterOptimizer::allocateFor(const std::vector<const UpdateFormula*>& formulas) {
  const Shape shape = parameter_->value().shape();
  std::map<std::string, int64_t> widths;
  for (const UpdateFormula* formula : formulas) widths.merge(formula->tensorWidths(shape.cols()));
  widths.erase(kValue);

  if (RowTable* table = parameter_->table()) {
    std::vector<RowTable::Field> fields;
    fields.reserve(widths.size());
    for (const auto& [name, width] : widths) fields.push_back({name, width});
    table->setFields("optimizer", fields);
    if (widths.contains(kMask)) table->setBlank(kMask, std::bit_cast<uint32_t>(1.F));
  } else {
    for (const auto& [name, width] : widths) {
      own_[name] = Tensor::zeros(parameter_->value().device(), {shape.rows(), width});
    }
  }
  followValues();
}

const NamedTensors& ParameterOptimizer::tensors() const {
  const RowTable* table = parameter_->table();
  return table != nullptr ? table->fields() : own_;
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
    prune(parameter_->value(), *ratio, tensors().at(kMask));
  }
}

void ParameterOptimizer::logClipping() {
  static const Formula kMagnitudeTwice = Formula::of([](const Expr& gradient, const Expr& mask) {
    return std::vector<Expr>(2, abs(gradient * mask));
  });
  const auto threshold = static_cast<float>(plan_.settings.clipThreshold);
  if (threshold <= 0) return;
  const auto [rows, gradient] = inspectGradient(parameter_->gradient());
  if (!gradient || gradient.size() == 0) return;
  Operand mask = 1;
  if (plan_.settings.sparsityRatio) {
    mask = rows ? takeRows(tensors().at(kMask), rows) : tensors().at(kMask);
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
  for (const auto& [name, width] : plan_.step.tensorWidths(1)) {
    if (name != kValue) state.writeTensor(prefix + name, tensors().at(name));
  }
}

void ParameterOptimizer::restore(const StateReader& state, const std::string& prefix) {
  owedDecaySteps_ = state.readInteger(prefix + "owed_decay_steps");
  for (const auto& [name, width] : plan_.step.tensorWidths(1)) {
    if (name != kValue) state.readTensor(prefix + name, tensors().at(name));
  }
}

}  // namespace paddle
