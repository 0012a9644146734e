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
  void logClipping() const;
  /// Takes the parameter's gradient, and clears it.
  virtual void update(const Progress& progress) = 0;
  virtual void catchUp(const Progress& progress) = 0;

  std::string describeState() const { return plan_.describeState(parameter_->size()); }
  virtual void save(StateWriter& state, const std::string& prefix) const;
  virtual void restore(const StateReader& state, const std::string& prefix);

  /// The values and the state, where they lie now.
  NamedTensors tensors() const;
  /// Tells it that a caller has overwritten the state.
  virtual void noteNewState() {}

 protected:
  ParameterOptimizer(std::shared_ptr<Parameter> parameter, UpdatePlan plan);

  /// Makes room for the tensors of these formulas.
  void allocateFor(const std::vector<const UpdateFormula*>& formulas);
  const Tensor& stateTensor(const std::string& name) const;
  /// What the rows that the table gains will hold in this part of the state, if there is one.
  void setBlank(const std::string& name, uint32_t word);
  Tick tickAt(const Progress& progress, int64_t decaySteps = 0) const;

  std::shared_ptr<Parameter> parameter_;
  UpdatePlan plan_;
  /// The batches since all rows were last settled.
  int64_t owedDecaySteps_ = 0;

 private:
  std::vector<std::string> stateNames_;
  NamedTensors own_;  // if there is no table
  /// It still holds the state if the parameter is given other storage.
  std::shared_ptr<RowTable> table_;
  std::shared_ptr<const std::string> owner_;  // begins the names of its fields
};

}  // namespace paddle
