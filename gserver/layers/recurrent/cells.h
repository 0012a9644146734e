#pragma once

// One step of each kind of recurrent layer, shared by the layers that run along whole sequences and
// those that are a step of a recurrent group.

#include <memory>
#include <string>
#include <vector>

#include "gserver/layers/weight_products.h"
#include "math/kernels/squash.h"
#include "math/tensor.h"

namespace paddle {

class LayerConfig;

/// What one step hands to the next, or its gradient.
struct CellState {
  Tensor output;
  Tensor cell;  ///< only an LSTM has one

  CellState rowRange(int64_t begin, int64_t end) const;
  void copyFrom(const CellState& other) const;
};

/// The rows of a step, or of all steps, with all that backward needs.
struct CellRows {
  /// The step's input. Forward overwrites it, and backward leaves the input's gradient here.
  Tensor gates;
  CellState before;
  Tensor reset;  ///< only a GRU has it; forward fills it

  CellRows rowRange(int64_t begin, int64_t end) const;
};

struct CellWeights {
  std::vector<Tensor> matrices;
  Tensor bias;  ///< may be empty
  WeightProducts* products;
};

/// The gradients around one step.
struct CellGradients {
  /// The cell overwrites both; that of an LSTM's cell with the gradient of the one before.
  CellState after;
  /// These are added to, and may be empty.
  Tensor outputBefore;
  Tensor bias;
};

class RecurrentCell {
 public:
  virtual ~RecurrentCell() = default;

  int64_t units() const { return units_; }
  /// The input's width, which is also that of the weight.
  int64_t width() const { return blocks_ * units_; }

  /// Allocates, without setting any value.
  virtual CellState newState(Device& device, int64_t rows) const;
  virtual Tensor newReset(Device& /*device*/, int64_t /*rows*/) const { return {}; }
  /// The matrices that the weight, or its gradient, is made of.
  virtual std::vector<Tensor> matricesOf(const Tensor& weight) const;

  /// `after` may be the state before.
  virtual void forward(const CellRows& rows, const CellWeights& weights,
                       const CellState& after) const = 0;
  virtual void backward(const CellRows& rows, const CellWeights& weights,
                        const CellGradients& gradients) const = 0;
  /// After `backward` has run on all the rows.
  virtual void addWeightGradient(const CellRows& rows, WeightProducts& products,
                                 const Target& gradient) const;

 protected:
  RecurrentCell(int64_t units, int blocks) : units_(units), blocks_(blocks) {}

 private:
  int64_t units_;
  int blocks_;
};

using CellPtr = std::shared_ptr<const RecurrentCell>;

/// These take a completed config.
CellPtr makeSimpleCell(const LayerConfig& config);
CellPtr makeLstmCell(const LayerConfig& config);
CellPtr makeGruCell(const LayerConfig& config);

/// A cell as PyTorch and ONNX define it, with the gates in PyTorch's order: `tanh`, `relu`, `lstm`,
/// `gru` or `gru_reset_first`. It always needs a bias.
CellPtr makeStandardCell(const std::string& name, int64_t units);

/// An Error if the config names an activation that a gated cell cannot have.
CellSquashes squashesOf(const LayerConfig& config);

}  // namespace paddle
