#pragma once

// The kernels of math/row_products.h. Each adds the product of one row of `a` and `b` to `result`.

#include <cmath>

#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"

namespace paddle {

struct OuterProduct {
  FloatRows a, b, result;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t k = 0; k < a.cols; ++k) {
      const float factor = a[row][k];
      for (int64_t d = 0; d < b.cols; ++d) result[row][k * b.cols + d] += factor * b[row][d];
    }
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return result.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    result[row][j] += a[row][j / b.cols] * b[row][j % b.cols];
  }
};

struct MatrixTimesVector {
  FloatRows a, b, result;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t row) const {
    Team::sumEach(
        result.cols, b.cols,
        [&](int64_t k, int64_t d) { return a[row][k * b.cols + d] * b[row][d]; },
        [&](int64_t k, float sum) { result[row][k] += sum; });
  }
};

struct VectorTimesMatrix {
  FloatRows a, b, result;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t k = 0; k < a.cols; ++k) {
      const float factor = a[row][k];
      for (int64_t d = 0; d < result.cols; ++d) {
        result[row][d] += factor * b[row][k * result.cols + d];
      }
    }
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return result.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t d) const {
    float sum = result[row][d];
    for (int64_t k = 0; k < a.cols; ++k) sum += a[row][k] * b[row][k * result.cols + d];
    result[row][d] = sum;
  }
};

/// result[i] gets a[i + step * j + shift] * b[j] for each j, where `step` is 1 or -1.
struct CircularCorrelation {
  FloatRows a, b, result;
  int64_t step, shift;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t j = 0; j < b.cols; ++j) {
      const float factor = b[row][j];
      int64_t from = ((step * j + shift) % a.cols + a.cols) % a.cols;
      for (int64_t i = 0; i < result.cols; ++i) {
        result[row][i] += factor * a[row][from];
        if (++from == a.cols) from = 0;
      }
    }
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return result.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t i) const {
    float sum = result[row][i];
    for (int64_t j = 0; j < b.cols; ++j) {
      sum += b[row][j] * a[row][((i + step * j + shift) % a.cols + a.cols) % a.cols];
    }
    result[row][i] = sum;
  }
};

struct RaiseToPower {
  FloatRows a, b, result;

  PADDLE_HOST_DEVICE int64_t parts() const { return a.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t d) const {
    result[row][d] += powf(a[row][d], *b[row]);
  }
};

}  // namespace paddle
