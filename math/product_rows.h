#pragma once

// A weight's gradient, computed a few rows at a time for a reader that uses them while they are in
// the cache. The whole of it then never goes to memory and back.

#include <functional>
#include <span>

#include "math/tensor.h"

namespace paddle {

/// The transpose of `left` times `right`. They have a row for each sample.
struct TransposedProduct {
  /// Whether `forEachBlock` can compute it, and the result is large enough for that to pay.
  bool suitsBlocks() const;

  /// Calls `use(first row, rows)` for each block, from any threads, each running it alone. `use`
  /// finds the same rows of the tensors `alongside` in the cache too.
  void forEachBlock(std::span<const Tensor> alongside,
                    const std::function<void(int64_t, const Tensor&)>& use) const;

  Tensor left;
  Tensor right;
};

}  // namespace paddle
