#pragma once

// The kernels of math/pairwise.h. Each call does one row, which is vectors of `size` values.

#include "math/kernels/rows_of.h"

namespace paddle {

struct PairwiseDots {
  FloatRows vectors, dots;
  int64_t size;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const float* x = vectors[row];
    float* dot = dots[row];
    for (int64_t a = size; a < vectors.cols; a += size) {
      for (int64_t b = 0; b < a; b += size) {
        float sum = 0;
        for (int64_t d = 0; d < size; ++d) sum += x[a + d] * x[b + d];
        *dot++ = sum;
      }
    }
  }
};

struct PairwiseDotsBackward {
  FloatRows vectors, ofDots, ofVectors;
  int64_t size;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const float* x = vectors[row];
    const float* ofDot = ofDots[row];
    float* gradient = ofVectors[row];
    for (int64_t a = size; a < vectors.cols; a += size) {
      for (int64_t b = 0; b < a; b += size) {
        const float g = *ofDot++;
        for (int64_t d = 0; d < size; ++d) gradient[a + d] += g * x[b + d];
        for (int64_t d = 0; d < size; ++d) gradient[b + d] += g * x[a + d];
      }
    }
  }
};

/// Each vector meets the sum of those before it. Unlike the square of the sum less the sum of the
/// squares, that does not cancel when one vector is much the longest. Both results start at 0.
struct PairwiseProductSums {
  FloatRows vectors, sums, products;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    float* sum = sums[row];
    float* product = products[row];
    for (int64_t a = 0; a < vectors.cols; a += sums.cols) {
      const float* x = vectors[row] + a;
      for (int64_t d = 0; d < sums.cols; ++d) {
        product[d] += x[d] * sum[d];
        sum[d] += x[d];
      }
    }
  }
};

struct PairwiseDotSumBackward {
  FloatRows vectors, sums, ofTotals, ofVectors;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const float g = *ofTotals[row];
    const float* sum = sums[row];
    for (int64_t a = 0; a < vectors.cols; a += sums.cols) {
      const float* x = vectors[row] + a;
      float* gradient = ofVectors[row] + a;
      for (int64_t d = 0; d < sums.cols; ++d) gradient[d] += g * (sum[d] - x[d]);
    }
  }
};

}  // namespace paddle
