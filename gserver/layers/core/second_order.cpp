// Layers that weigh the products of pairs of values.

#include <numeric>

#include "gserver/layers/definition.h"
#include "gserver/layers/weights_first.h"

namespace paddle {
namespace {

using E = const Expr&;

const Formula& product() {
  static const Formula formula = Formula::of([](E a, E b) { return a * b; });
  return formula;
}

Tensor scaledRows(const Tensor& matrix, const Tensor& factors) {
  Tensor scaled = Tensor::empty(matrix.device(), matrix.shape());
  map(product(), {matrix, perRow(factors)}, {scaled});
  return scaled;
}

struct BilinearMemo {
  Tensor a, b, weights;
};

/// One output column at a time, so that the scratch space is no larger than an input.
class Bilinear final : public LayerWith<BilinearMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    const int64_t a = layer.dense(kA).size;
    const int64_t b = layer.dense(kB).size;
    const int64_t size = layer.output.size = layer.givenSize();
    layer.weights[kA] = {checkedProduct({a, b, size}), {a, b, size}};
  }

  explicit Bilinear(const Inference& layer)
      : aSize_(layer.inputs[kA].size), bSize_(layer.inputs[kB].size), size_(layer.output.size) {}

  BilinearMemo forward(Forward& call) const override {
    const Tensor& output = call.newOutput(size_);
    const Tensor aTimesMatrix = Tensor::empty(call.device(), {output.rows(), bSize_});
    for (int64_t k = 0; k < size_; ++k) {
      multiply(call[kA], matrix(call[kWeights], k), aTimesMatrix);
      map(product(), {aTimesMatrix, call[kB]}, {sumPerRow(output.columnRange(k, k + 1))});
    }
    return {call[kA], call[kB], call[kWeights]};
  }

  void backward(const BilinearMemo& memo, Backward& call) const override {
    const Target ofWeights = call.gradient(kWeights);
    for (int64_t k = 0; k < size_; ++k) {
      const Tensor g = call.outputGradient.columnRange(k, k + 1);
      const Tensor weights = matrix(memo.weights, k);
      if (call.wants(kA)) multiply(scaledRows(memo.b, g), transposed(weights), call.gradient(kA));
      const Tensor scaledA = scaledRows(memo.a, g);
      if (call.wants(kB)) multiply(scaledA, weights, call.gradient(kB));
      if (ofWeights) {
        multiply(transposed(scaledA), memo.b, {matrix(ofWeights.tensor, k), ofWeights.write});
      }
    }
  }

 private:
  enum { kA, kB, kWeights };

  /// Whatever its dims say, the parameter is stored matrix after matrix.
  Tensor matrix(const Tensor& all, int64_t k) const {
    return all.reshaped({size_ * aSize_, bSize_}).rowRange(k * aSize_, (k + 1) * aSize_);
  }

  int64_t aSize_, bSize_, size_;
};

const bool kTensorRegistered = registerLayer({
    .name = "tensor",
    .help = "Inputs: a and b. Column k is a W_k b^T, for `size` matrices W_k. They are one weight, "
            "on a, which has the dims [size of a, size of b, `size`] but is stored matrix after "
            "matrix.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .bias = LayerType::Bias::ByDefault,
    .hasActivation = true,
    .infer = Bilinear::infer,
    .lower = lowerTo<Bilinear>,
});

struct FactorizationMemo {
  Argument squares;  ///< of the input; if that is sparse, with a column for each entry
  Tensor factors;    ///< a row for each column of `squares`
  Tensor norms;      ///< the sum of the squares of each of those rows
  Argument input;
  Tensor sums;  ///< the input times the weight
};

/// Half of |x V|^2 - sum_i x_i^2 |V_i|^2. For a sparse input only the rows of V that it lists are
/// read, so a batch costs the same however wide the input is.
class FactorizationMachine final : public LayerWith<FactorizationMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    require(layer.config.factor_size() > 0, "it has no factor_size; expected one of at least 1");
    layer.accepts[0].sparse = true;
    layer.weights[0] = ParameterSpec::matrix(layer.dense(0).size, layer.config.factor_size());
    layer.output.size = 1;
  }

  static ValueId lower(const Inference& /*layer*/, Lowering& graph) {
    return graph.add(withWeightsFirst(std::make_shared<FactorizationMachine>()),
                     {graph.input(0), graph.weight(0)});
  }

  FactorizationMemo forward(Forward& call) const override {
    static const Formula kHalfSquare = Formula::of([](E x) { return 0.5F * x * x; });
    static const Formula kMinusHalf = Formula::of([](E x) { return -0.5F * x; });
    const Argument& x = call.operands.front();
    const Tensor& weights = call[1];
    FactorizationMemo memo{.squares = squaresOf(x), .factors = weights, .input = x};
    if (x.sparse) {
      memo.factors = Tensor::empty(call.device(), {memo.squares.width(), weights.cols()});
      gatherRows(weights, x.sparse.columns, memo.factors);
    }
    memo.norms = Tensor::empty(call.device(), {memo.factors.rows(), 1});
    map(product(), {memo.factors, memo.factors}, {sumPerRow(memo.norms)});
    memo.sums = times(x, weights);

    const Tensor& output = call.newOutput(1);
    map(kMinusHalf, {times(memo.squares, memo.norms)}, {output});
    map(kHalfSquare, {memo.sums}, {sumPerRow(addTo(output))});
    return memo;
  }

  void backward(const FactorizationMemo& memo, Backward& call) const override {
    const Tensor scaledSums = scaledRows(memo.sums, call.outputGradient);
    if (memo.input.sparse) return sparseBackward(memo, scaledSums, call);

    static const Formula kOwnTerm = Formula::of([](E x, E g, E norm) { return -(x * g * norm); });
    const Tensor& x = memo.input.value;
    const Tensor& g = call.outputGradient;
    if (call.wants(0)) {
      multiply(scaledSums, transposed(memo.factors), call.gradient(0));
      map(kOwnTerm, {x, perRow(g), perChannel(memo.norms)}, {call.gradient(0)});
    }
    if (!call.wants(1)) return;
    const Tensor shares = Tensor::empty(x.device(), memo.norms.shape());
    multiply(transposed(memo.squares.value), g, shares);
    multiply(transposed(x), scaledSums, call.gradient(1));
    takeOffOwnPairs(memo, shares, call.gradient(1));
  }

 private:
  /// Sparse values are data, and want no gradient.
  static void sparseBackward(const FactorizationMemo& memo, const Tensor& scaledSums,
                             Backward& call) {
    if (!call.wants(1)) return;
    const SparseRows& x = memo.input.sparse;
    const Tensor shares = Tensor::zeros(x.device(), memo.norms.shape());
    const Tensor ofEntries = Tensor::empty(x.device(), memo.factors.shape());
    addTransposedProduct(memo.squares.sparse, call.outputGradient, shares);
    takeOffOwnPairs(memo, shares, ofEntries);
    addTransposedProduct(x, scaledSums, call.gradients[1]->sum());
    scatterAddRows(ofEntries, x.columns, call.gradients[1]->sum());
  }

  /// The factors' gradient from the term that takes out each value's pair with itself.
  static void takeOffOwnPairs(const FactorizationMemo& memo, const Tensor& shares,
                              const Target& gradient) {
    static const Formula kSlope = Formula::of([](E factor, E share) { return -(factor * share); });
    map(kSlope, {memo.factors, perRow(shares)}, {gradient});
  }

  static Tensor squared(const Tensor& values) {
    if (!values) return {};
    Tensor squares = Tensor::empty(values.device(), values.shape());
    map(product(), {values, values}, {squares});
    return squares;
  }

  static Argument squaresOf(const Argument& x) {
    if (!x.sparse) return {squared(x.value)};
    std::vector<int64_t> positions(x.sparse.columns.size());
    std::iota(positions.begin(), positions.end(), 0);
    return x.with(SparseRows{x.sparse.entries, Tensor::of(positions).to(x.device()),
                             squared(x.sparse.values), std::ssize(positions)});
  }

  static Tensor times(const Argument& left, const Tensor& right) {
    Tensor result = Tensor::empty(right.device(), {left.rows(), right.cols()});
    if (left.sparse) {
      multiplySparse(left.sparse, right, result);
    } else {
      multiply(left.value, right, result);
    }
    return result;
  }
};

const bool kFactorizationRegistered = registerLayer({
    .name = "factorization_machine",
    .help = "The sum of x_i x_j (V_i . V_j) over all pairs i < j of the input's columns. The input "
            "is dense or sparse, and the weight V is [input size, `factor_size`]. There is no "
            "linear term and no bias.",
    .fields = {"factor_size"},
    .hasActivation = true,
    .infer = FactorizationMachine::infer,
    .lower = FactorizationMachine::lower,
});

}  // namespace
}  // namespace paddle
