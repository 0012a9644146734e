#pragma once

#include <memory>
#include <string>

#include "parameter/parameter.h"
#include "parameter/progress.h"
#include "parameter/update_plan.h"

namespace paddle {

class StateReader;
class StateWriter;

/// The optimizer of one parameter. Its state starts at zero: in the rows of the parameter's table
/// if there is one, else in tensors of its own on the same device.
class ParameterOptimizer {
 public:
  virtual ~ParameterOptimizer() = default;

  const std::shared_ptr<Parameter>& parameter() const { return parameter_; }

  /// Prunes the parameter, if it asks for that.
  void start();
  /// Logs the size of the gradient, if the next update will clip it.
  void logClipping();
  /// Takes the parameter's gradient, and clears it.
  virtual void update(const Progress& progress) = 0;
  virtual void catchUp(const Progress& progress) = 0;

  std::string describeState() const { return plan_.describeState(parameter_->size()); }
  virtual void save(StateWriter& state, const std::string& prefix) const;
  virtual void restore(const StateReader& state, const std::string& prefix);

 protected:
  ParameterOptimizer(std::shared_ptr<Parameter> parameter, UpdatePlan plan);

  /// Makes room for the tensors of these formulas.
  void allocateFor(const std::vector<const UpdateFormula*>& formulas);
  /// Call this first if the parameter may have been given other storage.
  void followValues() { own_[update_tensor::kValue] = parameter_->value(); }
  const NamedTensors& tensors() const;
  Tick tickAt(const Progress& progress, int64_t decaySteps = 0) const;

  std::shared_ptr<Parameter> parameter_;
  UpdatePlan plan_;
  /// The batches since all rows were last settled.
  int64_t owedDecaySteps_ = 0;

 private:
  NamedTensors own_;
};

}  // namespace paddle
