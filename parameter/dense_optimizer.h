#pragma once

#include <memory>
#include <string>

#include "parameter/parameter.h"
#include "parameter/progress.h"
#include "parameter/update_plan.h"

namespace paddle {

class StateReader;
class StateWriter;

/// The optimizer of one parameter, every element of which is updated in every batch.
class DenseOptimizer {
 public:
  /// The state starts at zero, on the device of the parameter's values.
  DenseOptimizer(const OptimizationConfig& config, std::shared_ptr<Parameter> parameter);

  /// The sum that each update adds the new values to, if the model is averaged.
  const Tensor& recentSum() const { return tensors_.at(update_tensor::kRecentSum); }

  /// Prunes the parameter, if it asks for that.
  void start();
  /// Logs the size of the gradient, if the next update will clip it.
  void logClipping() const;
  void update(const Progress& progress);
  void catchUp(const Progress& progress);

  /// What the state is made of, in words. A saved state fits only where these are the same.
  std::string describeState() const;
  void save(StateWriter& state, const std::string& prefix) const;
  void restore(const StateReader& state, const std::string& prefix);

 private:
  void run(const UpdateFormula& formula, const Progress& progress, int64_t decaySteps);

  std::shared_ptr<Parameter> parameter_;
  UpdatePlan plan_;
  NamedTensors tensors_;
  int64_t owedDecaySteps_ = 0;
};

}  // namespace paddle
