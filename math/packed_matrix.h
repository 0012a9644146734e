#pragma once

#include "math/primitives.h"

namespace paddle {

/// The right side of many thin products, such as a recurrent layer's weight, in the order that its
/// device multiplies fastest. It may be a copy, so it is out of date once the matrix changes.
class PackedMatrix {
 public:
  explicit PackedMatrix(const Factor& matrix);

  /// Puts `left` times this matrix in `product`. Any number of threads may do so at once.
  void multiplyFrom(const Tensor& left, const Target& product) const;

 private:
  Factor matrix_;
  Tensor panels_;  // empty on a device that multiplies by the matrix as it is
};

}  // namespace paddle
