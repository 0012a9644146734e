#include "parameter/sparse_optimizer.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "math/cpu/threads.h"
#include "math/lanes.h"
#include "math/table_rows.h"
#include "parameter/row_average.h"
#include "parameter/state_file.h"

namespace paddle {
namespace {

constexpr const char* kSteppedEntry = "stepped";

}  // namespace

SparseOptimizer::SparseOptimizer(const OptimizationConfig& config,
                                 const std::shared_ptr<Parameter>& parameter)
    : ParameterOptimizer(parameter, UpdatePlan(config, parameter->config(), Stepped::TouchedRows)) {
  std::vector<const UpdateFormula*> formulas = {&plan_.step};
  if (plan_.settings.isAveraged) {
    averaging_ = Averaging{compileUseAverages(), compileUseRawValues()};
    formulas.push_back(&averaging_->useAverages);
  }
  allocateFor(formulas);
}

void SparseOptimizer::update(const Progress& progress) {
  ++owedDecaySteps_;
  Gradient& gradient = parameter_->gradient();
  if (gradient.touchesOnlyRows()) {
    waiting_ = gradient.rowContributions();
  } else {
    plan_.step.runOnRows(tensors(), {}, gradient.sum(), tickAt(progress));
  }
  gradient.clear();
}

int64_t SparseOptimizer::waitingWork() const {
  return workOnRows(entryCount(waiting_), parameter_->value().cols());
}

/// A table with more than one thread's part of the work is split by rows. No two jobs have a row in
/// common, so they need no locks. A thread mostly gets the same jobs in every batch, and finds
/// their rows in its cache.
void SparseOptimizer::applyWaiting(std::span<SparseOptimizer* const> optimizers,
                                   const Progress& progress) {
  int64_t total = 0;
  for (const SparseOptimizer* each : optimizers) total += each->waitingWork();
  if (total == 0) return;
  const int lanes =
      std::min(mostLanes(optimizers.front()->parameter_->value().device()), threadsFor(total));
  std::vector<std::pair<const SparseOptimizer*, RowShare>> jobs;
  for (const SparseOptimizer* each : optimizers) {
    const auto shares = static_cast<int>((each->waitingWork() * lanes + total - 1) / total);
    for (int share = 0; share < shares; ++share) jobs.emplace_back(each, RowShare{share, shares});
  }
  SharedItems shared(std::ssize(jobs), lanes);
  runLanes(lanes, [&](int lane) {
    shared.work(lane, [&](int64_t job) {
      const SparseOptimizer& own = *jobs[job].first;
      const auto [rows, sums] = sumRowsForUpdate(own.waiting_, jobs[job].second);
      own.plan_.step.runOnRows(own.tensors(), rows, sums, own.tickAt(progress));
    });
  });
}

void SparseOptimizer::finishBatch(std::span<SparseOptimizer* const> optimizers,
                                  const Progress& progress) {
  if (optimizers.empty()) return;
  const FlushDenormals flush;
  applyWaiting(optimizers, progress);
  for (SparseOptimizer* each : optimizers) {
    each->waiting_.clear();
    const UpdateSettings& settings = each->plan_.settings;
    if (settings.hasSeparateDecay() && settings.decayPeriod > 1 &&
        progress.batchInPass % settings.decayPeriod == 0) {
      each->catchUp(progress);
    }
    each->noteProgress(progress);
  }
}

void SparseOptimizer::noteProgress(const Progress& progress) {
  if (plan_.catchUp) setBlank(update_tensor::kDecayStamp, static_cast<uint32_t>(progress.batch));
}

void SparseOptimizer::catchUp(const Progress& progress) {
  const int64_t owed = std::exchange(owedDecaySteps_, 0);
  if (owed == 0 || !plan_.catchUp) return;
  const FlushDenormals flush;
  plan_.catchUp->runOnRows(tensors(), {}, {}, tickAt(progress, owed));
}

void SparseOptimizer::useAverages(const Progress& progress) {
  if (!averaging_ || std::exchange(averaging_->isInUse, true)) return;
  averaging_->useAverages.runOnRows(tensors(), {}, {}, tickAt(progress));
}

void SparseOptimizer::useRawValues() {
  if (!averaging_ || !std::exchange(averaging_->isInUse, false)) return;
  averaging_->useRawValues.runOnRows(tensors(), {}, {}, {});
}

void SparseOptimizer::save(StateWriter& state, const std::string& prefix) const {
  ParameterOptimizer::save(state, prefix);
  state.writeText(prefix + kSteppedEntry, "touched rows");
  if (!averaging_) return;
  CHECK(!averaging_->isInUse) << "the averages are in use";
  state.writeTensor(prefix + "raw_value", parameter_->value());
}

bool SparseOptimizer::wrote(const StateReader& state, const std::string& prefix) {
  return state.has(prefix + kSteppedEntry);
}

void SparseOptimizer::restore(const StateReader& state, const std::string& prefix) {
  ParameterOptimizer::restore(state, prefix);
  if (averaging_) state.readTensor(prefix + "raw_value", parameter_->value());
}

}  // namespace paddle
