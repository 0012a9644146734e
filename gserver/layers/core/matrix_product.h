#pragma once

#include "gserver/layers/layer.h"

namespace paddle {

struct ProductMemo {
  Argument input;
  Tensor weights;
};

/// Operand 0 times the matrix that is operand 1, or times its transpose. In the first case it may
/// be sparse.
class MatrixProduct final : public LayerWith<ProductMemo> {
 public:
  explicit MatrixProduct(bool transposesWeights) : transposesWeights_(transposesWeights) {}

  bool transposesWeights() const { return transposesWeights_; }

  Reach reach() const override { return Reach::Row; }
  ProductMemo forward(Forward& call) const override;
  void multiplyInto(const Target& product, const Forward& call) const;
  void backward(const ProductMemo& memo, Backward& call) const override;
  /// The same, but it may leave the weights' gradient for their update to compute. For a step that
  /// does nothing after it.
  void backwardForUpdate(const ProductMemo& memo, Backward& call) const;

 private:
  bool transposesWeights_;
};

}  // namespace paddle
