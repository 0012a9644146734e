#pragma once

#include <vector>

#include "parameter/parameter_optimizer.h"

namespace paddle {

struct RowSums;

/// Gives every element a step in every batch. A gradient of a few rows is never spread over the
/// others, and rows that a step would leave as they are get none.
class DenseOptimizer final : public ParameterOptimizer {
 public:
  DenseOptimizer(const OptimizationConfig& config, const std::shared_ptr<Parameter>& parameter);

  /// The sum that each update adds the new values to, if the model is averaged.
  const Tensor& recentSum() const { return stateTensor(update_tensor::kRecentSum); }

  void update(const Progress& progress) override;
  void catchUp(const Progress& progress) override;
  void restore(const StateReader& state, const std::string& prefix) override;
  void noteNewState() override { allRowsMove_ = true; }

 private:
  void stepIdleRows(const Tensor& touched, const Tick& tick);
  /// Notes that these rows move from now on, and returns the others that do.
  std::vector<int64_t> wake(const Tensor& touched);

  /// Until then, only the rows that have had a gradient can move.
  bool allRowsMove_;
  std::vector<bool> isMoving_;
  std::vector<int64_t> movingRows_;
};

}  // namespace paddle
