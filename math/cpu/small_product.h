#pragma once

#include <cstdint>

namespace paddle {

class Lookahead;

/// Floats in a vector of the instruction set in use.
int vectorLanes();

/// Rows of a product that are computed together, with the registers of that instruction set.
int rowsTogether();

inline int64_t inWholeVectors(int64_t count) {
  const int64_t lanes = vectorLanes();
  return (count + lanes - 1) / lanes * lanes;
}

/// A product of matrices that are already in the cache, so that packing them would not pay.
struct SmallProduct {
  /// What `rowsTogether()` is with 16 registers.
  static constexpr int kRowsTogether = 6;

  int64_t rows, depth, cols;
  const float* left;
  int64_t leftRowStride, leftDepthStride;  ///< fastest if one of them is 1
  const float* right;                      ///< its rows are read in whole vectors
  int64_t rightStride;
  float* result;
  int64_t resultStride;
  bool adds;
  /// Where the right side is in panels: from one to the next. Otherwise 0.
  int64_t panelStride = 0;
  /// May be null: rows like those of `left`, to fetch meanwhile.
  const float* nextLeft = nullptr;
  Lookahead* ahead = nullptr;
};

/// On the calling thread. Each value is summed in the order of the depth, whatever the sizes.
void multiplySmall(const SmallProduct& product);

/// Products of one shape, each this far from the one before.
struct Repeats {
  int64_t count, leftStep, rightStep, resultStep;
};

void multiplySmall(const SmallProduct& first, const Repeats& repeats);

/// A right side that is cut into panels of two vectors' width, each of them contiguous.
struct Panels {
  static int64_t width() { return 2 * vectorLanes(); }
  /// An odd number of rows, so that the panels do not compete for a set of the cache.
  static int64_t stride(int64_t depth) { return (depth | 1) * width(); }
};

/// Copies a matrix into panels, and fills the last one up with zeros. One of the strides is 1.
void packPanels(const float* matrix, int64_t depth, int64_t cols, int64_t depthStride,
                int64_t colStride, float* panels);

/// Copies a transposed left side into strips of `rowsTogether()` rows, each of them contiguous and
/// still transposed.
void packStrips(const float* matrix, int64_t depth, int64_t rows, int64_t depthStride,
                float* strips);

/// The product a strip of its left side at a time. Each starts `stride` after the one before.
void multiplyStrips(const SmallProduct& whole, int64_t stride);

}  // namespace paddle
