#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "math/map.h"
#include "math/product_rows.h"

namespace paddle {

/// The tensors of an update that are not a rule's own.
namespace update_tensor {
inline constexpr const char* kValue = "value";
inline constexpr const char* kGradient = "gradient";
inline constexpr const char* kMask = "pruning_mask";
inline constexpr const char* kRecentSum = "average_recent_sum";
inline constexpr const char* kDecayStamp = "last_decayed";
}  // namespace update_tensor

/// The numbers that change from one update of a parameter to the next.
struct Tick {
  double rate = 0;         ///< the scheduled rate times the parameter's own
  int64_t batch = 0;       ///< counts from 1, across passes
  int64_t decaySteps = 0;  ///< how many batches of separate decay to settle now
  int64_t rowWidth = 1;
  /// With averaging: the present window's number, its finished batches, and those of the one
  /// before.
  int64_t window = 0;
  int64_t windowLength = 0;
  int64_t previousWindowLength = 0;
};

/// A parameter's values and optimizer state, all with the same rows.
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
  /// For a tensor with one value a row: adds the row's mean of `term`, and returns the new value.
  Expr addRowMean(const std::string& name, const Expr& term);
  /// How far `clock` has moved since the row last went through a formula that asked for this stamp,
  /// or else since 0. Such a formula can only be run on rows.
  Expr age(const std::string& stamp, int64_t Tick::*clock);
  /// Notes a setting that the stored state makes no sense without, so that a resume can check it.
  void dependsOn(const std::string& setting, double value) { dependencies_[setting] = value; }

 private:
  friend class UpdateFormula;

  enum class Kind { Elements, RowValues, Stamps, Gradient, Scalar };

  struct Input {
    Kind kind;
    std::string name;  // of a stored tensor
    Scalar compute;
    int64_t Tick::*clock = nullptr;
    bool isWritten = false;
  };

  /// Expressions, and the inputs whose tensors they go to.
  struct Outputs {
    std::vector<Expr> values;
    std::vector<int> inputs;
  };

  int inputFor(const Input& input);

  std::vector<Input> inputs_;
  Outputs rowSums_;
  Outputs elements_;
  std::map<std::string, double> dependencies_;
};

/// A whole update, compiled into one pass over memory.
class UpdateFormula {
 public:
  explicit UpdateFormula(UpdateBuilder parts);

  /// Every tensor that `run` reads or writes.
  std::vector<std::string> tensorNames() const;
  /// The width of each of those but the gradient, for values of this width.
  std::map<std::string, int64_t> tensorWidths(int64_t width) const;
  const std::map<std::string, double>& dependencies() const { return parts_.dependencies_; }
  int instructionCount() const { return formula_.program().instructionCount; }

  /// Updates every element in place. A gradient that is absent or empty is 0.
  void run(const NamedTensors& tensors, const Tick& tick) const;
  /// The same, each block of rows as soon as its gradient has been computed.
  void run(const NamedTensors& tensors, const TransposedProduct& gradient, const Tick& tick) const;
  /// Updates the listed rows, which are distinct, or all if `rows` is empty: it gathers a few into
  /// the cache, runs on those, and puts them back. The gradient has a row for each, or is empty.
  void runOnRows(const NamedTensors& tensors, const Tensor& rows, const Tensor& gradient,
                 const Tick& tick) const;

 private:
  using Kind = UpdateBuilder::Kind;

  std::vector<Operand> numbersFor(const Tick& tick) const;
  std::vector<Operand> operandsFor(const NamedTensors& tensors, const Tick& tick) const;
  void evaluate(const std::vector<Operand>& operands) const;
  void runTile(const NamedTensors& tensors, const Tensor& rows, const Tensor& gradient,
               const Tick& tick, std::vector<Operand>& operands) const;

  UpdateBuilder parts_;
  std::optional<Formula> rowSums_;
  Formula formula_;
};

}  // namespace paddle
