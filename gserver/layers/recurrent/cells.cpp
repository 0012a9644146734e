#include "gserver/layers/recurrent/cells.h"

#include "gserver/layers/activations.h"
#include "gserver/layers/definition.h"
#include "math/gates.h"

namespace paddle {
namespace {

Tensor rowsIfAny(const Tensor& tensor, int64_t begin, int64_t end) {
  return tensor ? tensor.rowRange(begin, end) : Tensor();
}

Squash squashNamed(const std::string& name, std::string_view field) {
  if (name.empty() || name == "linear") return Squash::Linear;
  if (name == "sigmoid") return Squash::Sigmoid;
  if (name == "tanh") return Squash::Tanh;
  require(name == "relu", "{} is '{}'; expected sigmoid, tanh, relu or linear", field, name);
  return Squash::Relu;
}

/// Its activation can be any layer's. The gates keep that layer's input, and backward runs it
/// again.
class SimpleCell final : public RecurrentCell {
 public:
  explicit SimpleCell(const LayerConfig& config)
      : RecurrentCell(static_cast<int64_t>(config.size()), 1),
        activation_(activationNamed(config.active_type())) {}

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    static const Formula kSum = Formula::of([](const Expr& z, const Expr& b) { return z + b; });
    weights.products->multiply(rows.before.output, weights.matrices[0], addTo(rows.gates));
    if (weights.bias) map(kSum, {rows.gates, perChannel(weights.bias)}, {rows.gates});
    if (!activation_) return after.output.copyFrom(rows.gates);
    Forward call{.operands = {{rows.gates}}};
    activation_->runForward(call);
    after.output.copyFrom(call.output.value);
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    static const Formula kSame = Formula::of([](const Expr& g) { return g; });
    throughActivation(rows.gates, gradients.after.output);
    if (gradients.bias) map(kSame, {rows.gates}, {sumPerChannel(addTo(gradients.bias))});
    if (!gradients.outputBefore) return;
    weights.products->multiply(rows.gates, transposed(weights.matrices[0]),
                               addTo(gradients.outputBefore));
  }

 private:
  /// Overwrites z with its gradient.
  void throughActivation(const Tensor& z, const Tensor& outputGradient) const {
    if (!activation_) return z.copyFrom(outputGradient);
    Forward again{.operands = {{z}}, .expectsBackward = true};
    const std::any memo = activation_->runForward(again);
    Gradient gradient(z);
    Backward call{.outputGradient = outputGradient, .gradients = {&gradient}};
    activation_->runBackward(memo, call);
  }

  LayerPtr activation_;
};

class LstmCell final : public RecurrentCell {
 public:
  explicit LstmCell(const LayerConfig& config)
      : RecurrentCell(static_cast<int64_t>(config.size()), 4), squashes_(squashesOf(config)) {}

  CellState newState(Device& device, int64_t rows) const override {
    return {Tensor::empty(device, {rows, units()}), Tensor::empty(device, {rows, units()})};
  }

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    weights.products->multiply(rows.before.output, weights.matrices[0], addTo(rows.gates));
    lstmForward(squashes_, split(weights.bias), rows.gates, rows.before.cell, after.cell,
                after.output);
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    lstmBackward(squashes_, split(weights.bias), rows.gates, rows.before.cell,
                 gradients.after.output, gradients.after.cell, split(gradients.bias));
    if (!gradients.outputBefore) return;
    weights.products->multiply(rows.gates, transposed(weights.matrices[0]),
                               addTo(gradients.outputBefore));
  }

 private:
  LstmWeights split(const Tensor& bias) const {
    if (!bias) return {};
    const Tensor row = bias.reshaped({1, bias.size()});
    return {row.columnRange(0, width()), row.columnRange(width(), row.cols())};
  }

  CellSquashes squashes_;
};

/// Its weight is two matrices, one after the other: that of the two gates, and the candidate's.
class GruCell final : public RecurrentCell {
 public:
  explicit GruCell(const LayerConfig& config)
      : RecurrentCell(static_cast<int64_t>(config.size()), 3), squashes_(squashesOf(config)) {}

  Tensor newReset(Device& device, int64_t rows) const override {
    return Tensor::empty(device, {rows, units()});
  }

  std::vector<Tensor> matricesOf(const Tensor& weight) const override {
    const Tensor rows = weight.reshaped({3 * units(), units()});
    return {rows.rowRange(0, 2 * units()).reshaped({units(), 2 * units()}),
            rows.rowRange(2 * units(), 3 * units())};
  }

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    const Tensor& before = rows.before.output;
    weights.products->multiply(before, weights.matrices[0], addTo(twoGates(rows)));
    gruGatesForward(squashes_, weights.bias, rows.gates, before, rows.reset);
    weights.products->multiply(rows.reset, weights.matrices[1], addTo(candidate(rows)));
    gruOutputForward(squashes_, weights.bias, rows.gates, before, after.output);
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    const Tensor& before = rows.before.output;
    const Tensor& ofBefore = gradients.outputBefore;
    gruOutputBackward(squashes_, rows.gates, before, gradients.after.output, ofBefore,
                      gradients.bias);
    const Tensor& ofReset = gradients.after.output;  // free from here on
    weights.products->multiply(candidate(rows), transposed(weights.matrices[1]), ofReset);
    gruGatesBackward(squashes_, rows.gates, before, ofReset, ofBefore, gradients.bias);
    if (!ofBefore) return;
    weights.products->multiply(twoGates(rows), transposed(weights.matrices[0]), addTo(ofBefore));
  }

  void addWeightGradient(const CellRows& rows, WeightProducts& products,
                         const Target& gradient) const override {
    const std::vector<Tensor> matrices = matricesOf(gradient.tensor);
    products.addGradient(rows.before.output, twoGates(rows), {matrices[0], gradient.write});
    products.addGradient(rows.reset, candidate(rows), {matrices[1], gradient.write});
  }

 private:
  Tensor twoGates(const CellRows& rows) const { return rows.gates.columnRange(0, 2 * units()); }
  Tensor candidate(const CellRows& rows) const {
    return rows.gates.columnRange(2 * units(), width());
  }

  CellSquashes squashes_;
};

}  // namespace

CellState CellState::rowRange(int64_t begin, int64_t end) const {
  return {rowsIfAny(output, begin, end), rowsIfAny(cell, begin, end)};
}

void CellState::copyFrom(const CellState& other) const {
  output.copyFrom(other.output);
  if (cell) cell.copyFrom(other.cell);
}

CellRows CellRows::rowRange(int64_t begin, int64_t end) const {
  return {gates.rowRange(begin, end), before.rowRange(begin, end), rowsIfAny(reset, begin, end)};
}

CellState RecurrentCell::newState(Device& device, int64_t rows) const {
  return {Tensor::empty(device, {rows, units_})};
}

std::vector<Tensor> RecurrentCell::matricesOf(const Tensor& weight) const {
  return {weight.reshaped({units_, width()})};
}

void RecurrentCell::addWeightGradient(const CellRows& rows, WeightProducts& products,
                                      const Target& gradient) const {
  products.addGradient(rows.before.output, rows.gates,
                       {matricesOf(gradient.tensor).front(), gradient.write});
}

CellPtr makeSimpleCell(const LayerConfig& config) { return std::make_shared<SimpleCell>(config); }
CellPtr makeLstmCell(const LayerConfig& config) { return std::make_shared<LstmCell>(config); }
CellPtr makeGruCell(const LayerConfig& config) { return std::make_shared<GruCell>(config); }

CellSquashes squashesOf(const LayerConfig& config) {
  return {squashNamed(config.active_type(), "active_type"),
          squashNamed(config.active_gate_type(), "active_gate_type"),
          squashNamed(config.active_state_type(), "active_state_type")};
}

}  // namespace paddle
