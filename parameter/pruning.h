#pragma once

#include "math/tensor.h"

namespace paddle {

/// Zeroes that share of the values which is nearest to 0, and sets `mask` to 0 there and to 1
/// elsewhere. Of equal values the first are kept.
void prune(const Tensor& values, double sparsityRatio, const Tensor& mask);

}  // namespace paddle
