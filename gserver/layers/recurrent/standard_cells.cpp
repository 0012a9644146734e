// The cells of imported models. Their sigmoid has no clamp, unlike the engine's own: over many
// steps, a forget gate that never quite reaches 1 would show.

#include <array>

#include "gserver/layers/recurrent/cells.h"
#include "math/primitives.h"
#include "utils/registry.h"

namespace paddle {
namespace {

using E = const Expr&;
using Exprs = std::vector<Expr>;

Expr sigmoid(E z) { return 1 / (exp(-z) + 1); }
/// These two take the function's value, and its gradient.
Expr throughSigmoid(E y, E g) { return g * y * (1 - y); }
Expr throughTanh(E y, E g) { return g * (1 - y * y); }

class StandardCell : public RecurrentCell {
 protected:
  using RecurrentCell::RecurrentCell;

  Tensor block(const Tensor& gates, int index, int count = 1) const {
    return gates.columnRange(index * units(), (index + count) * units());
  }

  Operand biasOf(const CellWeights& weights, int index) const {
    return perChannel(block(weights.bias.reshaped({1, width()}), index));
  }

  static void addBiasGradient(const Tensor& ofProduct, const CellGradients& gradients) {
    static const Formula kSame = Formula::of([](E g) { return g; });
    if (gradients.bias) map(kSame, {ofProduct}, {sumPerChannel(addTo(gradients.bias))});
  }

  /// From the gradient of h times the first matrix.
  static void addToOutputBefore(const Tensor& ofProduct, const CellWeights& weights,
                                const CellGradients& gradients) {
    if (!gradients.outputBefore) return;
    weights.products->multiply(ofProduct, transposed(weights.matrices[0]),
                               addTo(gradients.outputBefore));
  }
};

template <bool kRectifies>
class PlainCell final : public StandardCell {
 public:
  explicit PlainCell(int64_t units) : StandardCell(units, 1) {}

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    static const Formula kStep =
        Formula::of([](E z, E b) { return kRectifies ? max(z + b, 0) : tanh(z + b); });
    weights.products->multiply(rows.before.output, weights.matrices[0], addTo(rows.gates));
    map(kStep, {rows.gates, biasOf(weights, 0)}, {rows.gates});
    after.output.copyFrom(rows.gates);
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    static const Formula kBack =
        Formula::of([](E h, E g) { return kRectifies ? ifPositive(h, g, 0) : throughTanh(h, g); });
    map(kBack, {rows.gates, gradients.after.output}, {rows.gates});
    addBiasGradient(rows.gates, gradients);
    addToOutputBefore(rows.gates, weights, gradients);
  }
};

class Lstm final : public StandardCell {
 public:
  explicit Lstm(int64_t units) : StandardCell(units, 4) {}

  CellState newState(Device& device, int64_t rows) const override {
    return {Tensor::empty(device, {rows, units()}), Tensor::empty(device, {rows, units()})};
  }

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    static const Formula kStep =
        Formula::of([](E zi, E zf, E zg, E zo, E bi, E bf, E bg, E bo, E c) {
          const Expr i = sigmoid(zi + bi), f = sigmoid(zf + bf), g = tanh(zg + bg),
                     o = sigmoid(zo + bo);
          const Expr next = i * g + f * c;
          return Exprs{i, f, g, o, next, o * tanh(next)};
        });
    weights.products->multiply(rows.before.output, weights.matrices[0], addTo(rows.gates));
    const auto [i, f, g, o] = blocksOf(rows.gates);
    map(kStep,
        {i, f, g, o, biasOf(weights, 0), biasOf(weights, 1), biasOf(weights, 2), biasOf(weights, 3),
         rows.before.cell},
        {i, f, g, o, after.cell, after.output});
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    static const Formula kBack = Formula::of([](E i, E f, E g, E o, E c, E ofOutput, E ofCell) {
      const Expr shown = tanh(i * g + f * c);
      const Expr ofNext = ofCell + throughTanh(shown, ofOutput * o);
      return Exprs{throughSigmoid(i, ofNext * g), throughSigmoid(f, ofNext * c),
                   throughTanh(g, ofNext * i), throughSigmoid(o, ofOutput * shown), ofNext * f};
    });
    const auto [i, f, g, o] = blocksOf(rows.gates);
    map(kBack, {i, f, g, o, rows.before.cell, gradients.after.output, gradients.after.cell},
        {i, f, g, o, gradients.after.cell});
    addBiasGradient(rows.gates, gradients);
    addToOutputBefore(rows.gates, weights, gradients);
  }

 private:
  std::array<Tensor, 4> blocksOf(const Tensor& gates) const {
    return {block(gates, 0), block(gates, 1), block(gates, 2), block(gates, 3)};
  }
};

/// `reset` holds the whole product of h, and after backward its gradient.
class Gru final : public StandardCell {
 public:
  explicit Gru(int64_t units) : StandardCell(units, 3) {}

  Tensor newReset(Device& device, int64_t rows) const override {
    return Tensor::empty(device, {rows, width()});
  }

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    static const Formula kStep =
        Formula::of([](E xr, E xz, E xn, E pr, E pz, E pn, E br, E bz, E bn, E h) {
          const Expr r = sigmoid(xr + pr + br), z = sigmoid(xz + pz + bz), scaled = pn + bn;
          const Expr n = tanh(r * scaled + xn);
          return Exprs{r, z, n, scaled, z * (h - n) + n};
        });
    weights.products->multiply(rows.before.output, weights.matrices[0], rows.reset);
    const Tensor r = block(rows.gates, 0), z = block(rows.gates, 1), n = block(rows.gates, 2);
    const Tensor scaled = block(rows.reset, 2);
    map(kStep,
        {r, z, n, block(rows.reset, 0), block(rows.reset, 1), scaled, biasOf(weights, 0),
         biasOf(weights, 1), biasOf(weights, 2), rows.before.output},
        {r, z, n, scaled, after.output});
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    static const Formula kBack = Formula::of([](E r, E z, E n, E scaled, E h, E g) {
      const Expr ofN = throughTanh(n, g * (1 - z));
      return Exprs{throughSigmoid(r, ofN * scaled), throughSigmoid(z, g * (h - n)), ofN, ofN * r,
                   g * z};
    });
    const Tensor r = block(rows.gates, 0), z = block(rows.gates, 1), n = block(rows.gates, 2);
    const Tensor scaled = block(rows.reset, 2);
    map(kBack, {r, z, n, scaled, rows.before.output, gradients.after.output},
        {r, z, n, scaled, addTo(gradients.outputBefore)});
    copy(block(rows.gates, 0, 2), block(rows.reset, 0, 2));
    addBiasGradient(rows.reset, gradients);
    addToOutputBefore(rows.reset, weights, gradients);
  }

  void addWeightGradient(const CellRows& rows, WeightProducts& products,
                         const Target& gradient) const override {
    products.addGradient(rows.before.output, rows.reset,
                         {matricesOf(gradient.tensor).front(), gradient.write});
  }
};

/// `reset` holds r times h, which the candidate's columns of the weight multiply.
class GruResetFirst final : public StandardCell {
 public:
  explicit GruResetFirst(int64_t units) : StandardCell(units, 3) {}

  Tensor newReset(Device& device, int64_t rows) const override {
    return Tensor::empty(device, {rows, units()});
  }

  std::vector<Tensor> matricesOf(const Tensor& weight) const override {
    const Tensor whole = weight.reshaped({units(), width()});
    return {block(whole, 0, 2), block(whole, 2)};
  }

  void forward(const CellRows& rows, const CellWeights& weights,
               const CellState& after) const override {
    static const Formula kGates = Formula::of([](E zr, E zz, E br, E bz, E h) {
      const Expr r = sigmoid(zr + br);
      return Exprs{r, sigmoid(zz + bz), r * h};
    });
    static const Formula kOutput = Formula::of([](E z, E zn, E bn, E h) {
      const Expr n = tanh(zn + bn);
      return Exprs{n, z * (h - n) + n};
    });
    const Tensor& h = rows.before.output;
    const Tensor r = block(rows.gates, 0), z = block(rows.gates, 1), n = block(rows.gates, 2);
    weights.products->multiply(h, weights.matrices[0], addTo(block(rows.gates, 0, 2)));
    map(kGates, {r, z, biasOf(weights, 0), biasOf(weights, 1), h}, {r, z, rows.reset});
    weights.products->multiply(rows.reset, weights.matrices[1], addTo(n));
    map(kOutput, {z, n, biasOf(weights, 2), h}, {n, after.output});
  }

  void backward(const CellRows& rows, const CellWeights& weights,
                const CellGradients& gradients) const override {
    static const Formula kOutput = Formula::of([](E z, E n, E h, E g) {
      return Exprs{throughSigmoid(z, g * (h - n)), throughTanh(n, g * (1 - z)), g * z};
    });
    static const Formula kReset = Formula::of([](E r, E h, E g) {
      return Exprs{throughSigmoid(r, g * h), g * r};
    });
    const Tensor& h = rows.before.output;
    const Tensor r = block(rows.gates, 0), z = block(rows.gates, 1), n = block(rows.gates, 2);
    map(kOutput, {z, n, h, gradients.after.output}, {z, n, addTo(gradients.outputBefore)});
    const Tensor& ofReset = gradients.after.output;  // free from here on
    weights.products->multiply(n, transposed(weights.matrices[1]), ofReset);
    map(kReset, {r, h, ofReset}, {r, addTo(gradients.outputBefore)});
    addBiasGradient(rows.gates, gradients);
    addToOutputBefore(block(rows.gates, 0, 2), weights, gradients);
  }

  void addWeightGradient(const CellRows& rows, WeightProducts& products,
                         const Target& gradient) const override {
    const std::vector<Tensor> matrices = matricesOf(gradient.tensor);
    products.addGradient(rows.before.output, block(rows.gates, 0, 2),
                         {matrices[0], gradient.write});
    products.addGradient(rows.reset, block(rows.gates, 2), {matrices[1], gradient.write});
  }
};

template <class Cell>
CellPtr make(int64_t units) {
  return std::make_shared<Cell>(units);
}

}  // namespace

CellPtr makeStandardCell(const std::string& name, int64_t units) {
  static const auto kMakers = [] {
    Registry<CellPtr (*)(int64_t)> all("cell");
    all.add("tanh", make<PlainCell<false>>);
    all.add("relu", make<PlainCell<true>>);
    all.add("lstm", make<Lstm>);
    all.add("gru", make<Gru>);
    all.add("gru_reset_first", make<GruResetFirst>);
    return all;
  }();
  return kMakers.get(name)(units);
}

}  // namespace paddle
