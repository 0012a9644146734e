#pragma once

// Dot products between the vectors of `size` values that lie side by side in each row. The
// backward functions add to `ofVectors`.

#include "math/tensor.h"

namespace paddle {

/// One column for each pair, in the order (1, 0), (2, 0), (2, 1), (3, 0), ...
void pairwiseDots(const Tensor& vectors, int64_t size, const Tensor& dots);
void pairwiseDotsBackward(const Tensor& vectors, int64_t size, const Tensor& ofDots,
                          const Tensor& ofVectors);

/// The total over all pairs, in time linear in the vectors. Returns each row's sum of vectors.
Tensor pairwiseDotSum(const Tensor& vectors, int64_t size, const Tensor& totals);
void pairwiseDotSumBackward(const Tensor& vectors, const Tensor& sums, const Tensor& ofTotals,
                            const Tensor& ofVectors);

}  // namespace paddle
