#pragma once

// For kernels that take their tensors without gaps between the rows.

#include "math/primitives.h"

namespace paddle {

inline Tensor packed(const Tensor& tensor) {
  return tensor.isContiguous() ? tensor : tensor.clone();
}

/// Lets a kernel that can only overwrite contiguous memory serve any target.
template <class Kernel>
void produce(const Target& target, const Kernel& kernel) {
  const Tensor& tensor = target.tensor;
  if (tensor.size() == 0) return;
  if (target.write == Write::Assign && tensor.isContiguous()) return kernel(tensor);
  const Tensor fresh = Tensor::empty(tensor.device(), tensor.shape());
  kernel(fresh);
  copy(fresh, target);
}

}  // namespace paddle
