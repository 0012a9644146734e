#include "gserver/layers/core/sparse_weight_product.h"

#include "gserver/layers/core/key_lookup.h"
#include "gserver/layers/core/matrix_product.h"
#include "math/primitives.h"
#include "math/row_moves.h"
#include "math/selection.h"
#include "parameter/parameter.h"
#include "parameter/weight_pattern.h"

namespace paddle {
namespace {

Tensor transposeOf(const Tensor& matrix) {
  Tensor result = Tensor::empty(matrix.device(), {matrix.cols(), matrix.rows()});
  transpose(matrix, result);
  return result;
}

Tensor asColumn(const Tensor& values) { return values.reshaped({values.size(), 1}); }

Tensor sparseProduct(const SparseRows& left, bool transposesLeft, const Tensor& right) {
  Tensor result =
      Tensor::zeros(right.device(), {transposesLeft ? left.width : left.rows(), right.cols()});
  if (transposesLeft) {
    addTransposedProduct(left, right, result);
  } else {
    multiplySparse(left, right, result);
  }
  return result;
}

struct SparseWeightMemo {
  Tensor inputColumns;
  SparseRows lines;
};

/// Works on the transposed batch, so that each entry of the weight scales one contiguous run.
class SparseWeightProduct final : public LayerWith<SparseWeightMemo> {
 public:
  explicit SparseWeightProduct(const WeightPattern& pattern) : pattern_(pattern) {}

  Reach reach() const override { return Reach::Row; }

  SparseWeightMemo forward(Forward& call) const override {
    Device& device = call.device();
    const Argument& input = call.operands.front();
    const Tensor inputColumns = transposeOf(input.sparse ? toDense(input.sparse) : input.value);
    Tensor values = asColumn(call[1]);
    if (pattern_.isCompacted()) values = takeRows(values, pattern_.places().to(device));
    const SparseRows lines = pattern_.lines().to(device).with(values);

    const Tensor outputColumns = sparseProduct(lines, !pattern_.isByColumns(), inputColumns);
    transpose(outputColumns, call.newOutput(outputColumns.rows()));
    return {inputColumns, lines};
  }

  void backward(const SparseWeightMemo& memo, Backward& call) const override {
    const Tensor outputColumns = transposeOf(call.outputGradient);
    if (call.wants(0)) {
      transpose(sparseProduct(memo.lines, pattern_.isByColumns(), outputColumns), call.gradient(0));
    }
    if (!call.wants(1)) return;
    const Tensor entries = pattern_.isByColumns()
                               ? sampledProduct(memo.lines, outputColumns, memo.inputColumns)
                               : sampledProduct(memo.lines, memo.inputColumns, outputColumns);
    const Tensor sum = asColumn(call.gradients[1]->sum());
    if (pattern_.isCompacted()) {
      scatterAddRows(entries, pattern_.places().to(sum.device()), sum);
    } else {
      copy(entries, addTo(sum));
    }
  }

 private:
  const WeightPattern& pattern_;  // its parameter's, which loading changes
};

}  // namespace

ValueId addProductWithWeight(int input, Lowering& graph) {
  const WeightPattern* pattern = graph.parameter(input).pattern();
  const LayerPtr step = pattern != nullptr
                            ? LayerPtr(std::make_shared<SparseWeightProduct>(*pattern))
                            : std::make_shared<MatrixProduct>(false);
  return graph.add(step, {addRowNumbers(input, graph), graph.weight(input)});
}

}  // namespace paddle
