#include "gserver/layers/core/matrix_product.h"

#include "gserver/layers/definition.h"

namespace paddle {

ProductMemo MatrixProduct::forward(Forward& call) const {
  const Factor weights(call[1], transposesWeights_);
  multiply(call[0], weights, call.newOutput(weights.cols()));
  return {call[0], call[1]};
}

void MatrixProduct::backward(const ProductMemo& memo, Backward& call) const {
  const Tensor& g = call.outputGradient;
  if (call.wants(0)) multiply(g, Factor(memo.weights, !transposesWeights_), call.gradient(0));
  if (!call.wants(1)) return;
  if (transposesWeights_) {
    multiply(transposed(g), memo.input, call.gradient(1));
  } else {
    multiply(transposed(memo.input), g, call.gradient(1));
  }
}

}  // namespace paddle
