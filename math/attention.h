#pragma once

// Scaled dot-product attention within each sequence. The weights of the pairs of rows are never
// stored: backward works them out again, so memory grows with the rows and not with their square.

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

struct AttentionOptions {
  int64_t heads = 1;
  bool isCausal = false;  ///< a row sees only itself and those before it
};

/// The result of `attend`, with all that its gradient needs.
struct Attended {
  AttentionOptions options;
  Ragged sequences;
  Tensor projected;
  Tensor output;   ///< the heads side by side
  Tensor logSums;  ///< [rows, heads]: the logarithm of each softmax's denominator
};

/// Each row of `projected` is a query, a key and a value, and each of those is the heads' parts.
Attended attend(const Tensor& projected, const Ragged& sequences, AttentionOptions options);
/// Adds to `projectedGradient`.
void attendBackward(const Attended& attended, const Tensor& outputGradient,
                    const Tensor& projectedGradient);

}  // namespace paddle
