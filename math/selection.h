#pragma once

// Primitives that choose or move values and compute none.

#include "math/tensor.h"

namespace paddle {

void transpose(const Tensor& matrix, const Target& result);

/// Row r of the result is that of `source` if ids[r] is `id`, and else zeros.
void keepRowsWithId(const Tensor& source, const Tensor& ids, int64_t id, const Target& result);

/// Returns ids: 1 where `ids` has `id`, and else 0.
Tensor idsEqualTo(const Tensor& ids, int64_t id);

/// Returns, for each row, the first column at which its running sum exceeds the row's one
/// threshold; or the last column, if there is none.
Tensor columnsPastThresholds(const Tensor& matrix, const Tensor& thresholds);

}  // namespace paddle
