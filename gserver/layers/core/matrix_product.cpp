#include "gserver/layers/core/matrix_product.h"

#include "gserver/layers/definition.h"

namespace paddle {

ProductMemo MatrixProduct::forward(Forward& call) const {
  multiplyInto(call.newOutput(Factor(call[1], transposesWeights_).cols()), call);
  return {call.operands.front(), call[1]};
}

void MatrixProduct::multiplyInto(const Target& product, const Forward& call) const {
  const Argument& input = call.operands.front();
  if (input.sparse) return multiplySparse(input.sparse, call[1], product);
  call.products->multiply(input.value, Factor(call[1], transposesWeights_), product);
}

void MatrixProduct::backward(const ProductMemo& memo, Backward& call) const {
  const Tensor& g = call.outputGradient;
  if (call.wants(0)) {
    call.products->multiply(g, Factor(memo.weights, !transposesWeights_), call.gradient(0));
  }
  if (!call.wants(1)) return;
  if (memo.input.sparse) {
    call.gradients[1]->addRows({.values = g, .pattern = memo.input.sparse});
  } else if (transposesWeights_) {
    call.products->addGradient(g, memo.input.value, call.gradient(1));
  } else {
    call.products->addGradient(memo.input.value, g, call.gradient(1));
  }
}

void MatrixProduct::backwardForUpdate(const ProductMemo& memo, Backward& call) const {
  if (!call.wants(1) || memo.input.sparse || call.products != &WeightProducts::immediate()) {
    return backward(memo, call);
  }
  Gradient* ofWeights = std::exchange(call.gradients[1], nullptr);
  backward(memo, call);
  TransposedProduct product{memo.input.value, call.outputGradient};
  if (transposesWeights_) std::swap(product.left, product.right);
  ofWeights->addProduct(std::move(product));
}

}  // namespace paddle
