#pragma once

#include "math/tensor.h"

namespace paddle {

struct Factor;

/// Where a layer sends its products with weights. This one computes them at once. A loop has its
/// own, which packs each weight once and joins all the steps' gradients in one product.
class WeightProducts {
 public:
  static WeightProducts& immediate();

  virtual ~WeightProducts() = default;

  virtual void multiply(const Tensor& rows, const Factor& weights, const Target& product);
  /// Puts the transpose of `left` times `right` in `gradient`, perhaps later: so the two must not
  /// change afterwards.
  virtual void addGradient(const Tensor& left, const Tensor& right, const Target& gradient);
};

}  // namespace paddle
