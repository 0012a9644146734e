#include "gserver/layers/weight_products.h"

#include "math/primitives.h"

namespace paddle {

WeightProducts& WeightProducts::immediate() {
  static WeightProducts products;
  return products;
}

void WeightProducts::multiply(const Tensor& rows, const Factor& weights, const Target& product) {
  paddle::multiply(rows, weights, product);
}

void WeightProducts::addGradient(const Tensor& left, const Tensor& right, const Target& gradient) {
  paddle::multiply(transposed(left), right, gradient);
}

}  // namespace paddle
