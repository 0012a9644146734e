#pragma once

// The kernels of math/pairwise.h. Each call does one row, which is vectors of `size` values.

#include "math/kernels/rows_of.h"

namespace paddle {

/// Where the dot of two vectors is among those of their row.
PADDLE_HOST_DEVICE inline int64_t pairIndex(int64_t later, int64_t earlier) {
  return later * (later - 1) / 2 + earlier;
}

struct PairwiseDots {
  FloatRows vectors, dots;
  int64_t size;

  PADDLE_HOST_DEVICE int64_t parts() const { return dots.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t pair) const {
    int64_t a = 1;
    while (pairIndex(a + 1, 0) <= pair) ++a;
    const float* later = vectors[row] + a * size;
    const float* earlier = vectors[row] + (pair - pairIndex(a, 0)) * size;
    float sum = 0;
    for (int64_t d = 0; d < size; ++d) sum += later[d] * earlier[d];
    dots[row][pair] = sum;
  }
};

struct PairwiseDotsBackward {
  FloatRows vectors, ofDots, ofVectors;
  int64_t size;

  PADDLE_HOST_DEVICE int64_t parts() const { return vectors.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    const int64_t a = j / size;
    const float* x = vectors[row] + j % size;
    float sum = ofVectors[row][j];
    for (int64_t b = 0; b * size < vectors.cols; ++b) {
      if (b != a) sum += ofDots[row][a > b ? pairIndex(a, b) : pairIndex(b, a)] * x[b * size];
    }
    ofVectors[row][j] = sum;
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

  PADDLE_HOST_DEVICE int64_t parts() const { return sums.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t d) const {
    float sum = 0;
    float product = 0;
    for (int64_t j = d; j < vectors.cols; j += sums.cols) {
      product += vectors[row][j] * sum;
      sum += vectors[row][j];
    }
    sums[row][d] = sum;
    products[row][d] = product;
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

  PADDLE_HOST_DEVICE int64_t parts() const { return vectors.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    ofVectors[row][j] += *ofTotals[row] * (sums[row][j % sums.cols] - vectors[row][j]);
  }
};

}  // namespace paddle
