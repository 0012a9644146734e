#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "math/formula.h"
#include "math/tensor.h"

namespace paddle {

/// The numbers that change from one update of a parameter to the next.
struct Tick {
  double rate = 0;         ///< the scheduled rate times the parameter's own
  int64_t batch = 0;       ///< counts from 1, across passes
  int64_t decaySteps = 0;  ///< how many batches of separate decay to settle now
};

/// Tensors of one shape: a parameter's values, gradient and optimizer state.
using NamedTensors = std::map<std::string, Tensor>;

/// Collects what an update reads and writes by name, so that its parts need not know which other
/// parts there are, nor where the tensors live.
class UpdateBuilder {
 public:
  using Scalar = std::function<double(const Tick&)>;

  /// The tensor as it is before the update.
  Expr read(const std::string& name);
  /// Returns `value`, which the tensor holds after the update.
  Expr write(const std::string& name, const Expr& value);
  /// A number that the host works out for each update.
  Expr scalar(Scalar compute);
  /// Notes a setting that the stored state makes no sense without, so that a resume can check it.
  void dependsOn(const std::string& setting, double value) { dependencies_[setting] = value; }

 private:
  friend class UpdateFormula;

  std::vector<std::variant<std::string, Scalar>> inputs_;
  std::vector<std::string> outputNames_;
  std::vector<Expr> outputs_;
  std::map<std::string, double> dependencies_;
};

/// A whole update, compiled into one pass over memory.
class UpdateFormula {
 public:
  explicit UpdateFormula(UpdateBuilder parts);

  /// Every tensor that `run` reads or writes; a name may come twice.
  std::vector<std::string> tensorNames() const;
  const std::map<std::string, double>& dependencies() const { return parts_.dependencies_; }
  int instructionCount() const { return formula_.program().instructionCount; }

  void run(const NamedTensors& tensors, const Tick& tick) const;

 private:
  UpdateBuilder parts_;
  Formula formula_;
};

}  // namespace paddle
