#pragma once

#include <optional>
#include <span>
#include <vector>

#include "parameter/parameter_optimizer.h"

namespace paddle {

/// Gives a step only to the rows that a batch touches. A gradient of a few rows waits for
/// `finishBatch`, so that the threads can share the work of many small tables.
class SparseOptimizer final : public ParameterOptimizer {
 public:
  SparseOptimizer(const OptimizationConfig& config, const std::shared_ptr<Parameter>& parameter);

  void update(const Progress& progress) override;
  /// Comes before the batch is counted for the average.
  static void finishBatch(std::span<SparseOptimizer* const> optimizers, const Progress& progress);
  void catchUp(const Progress& progress) override;

  void useAverages(const Progress& progress);
  void useRawValues();

  void save(StateWriter& state, const std::string& prefix) const override;
  void restore(const StateReader& state, const std::string& prefix) override;
  /// Whether that state comes from steps of the touched rows alone.
  static bool wrote(const StateReader& state, const std::string& prefix);
  /// Rows that the table gains from now on owe no decay for the batches so far.
  void noteProgress(const Progress& progress);

 private:
  struct Averaging {
    UpdateFormula useAverages;
    UpdateFormula useRawValues;
    bool isInUse = false;
  };

  static void applyWaiting(std::span<SparseOptimizer* const> optimizers, const Progress& progress);
  int64_t waitingWork() const;

  std::vector<RowContribution> waiting_;
  std::optional<Averaging> averaging_;
};

}  // namespace paddle
