#pragma once

#include <cstdint>

namespace paddle {

/// Floats in a vector of the instruction set in use.
int vectorLanes();

/// A product of matrices that are already in the cache, so that packing them would not pay.
struct SmallProduct {
  /// Rows that are computed together; a multiple of this wastes nothing.
  static constexpr int kRowsTogether = 6;

  int64_t rows, depth, cols;  ///< `cols` is a multiple of `vectorLanes()`
  const float* left;
  int64_t leftRowStride, leftDepthStride;  ///< either may be 1, so the left side can be transposed
  const float* right;
  int64_t rightStride;
  float* result;
  int64_t resultStride;
  bool adds;
};

/// On the calling thread.
void multiplySmall(const SmallProduct& product);

}  // namespace paddle
