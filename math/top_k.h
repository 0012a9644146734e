#pragma once

#include "math/tensor.h"

namespace paddle {

/// Both are [rows, k].
struct TopK {
  Tensor ids;  ///< columns, as int64
  Tensor values;
};

/// The `k` largest values of each row: largest first, ties from the left, and NaNs last. `k` is
/// from 1 to the number of columns.
TopK topK(const Tensor& matrix, int64_t k);

}  // namespace paddle
