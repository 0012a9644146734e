#pragma once

// The kernels of math/row_products.h. Each adds the product of one row of `a` and `b` to `result`.

#include <cmath>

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
};

struct MatrixTimesVector {
  FloatRows a, b, result;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t k = 0; k < result.cols; ++k) {
      float sum = 0;
      for (int64_t d = 0; d < b.cols; ++d) sum += a[row][k * b.cols + d] * b[row][d];
      result[row][k] += sum;
    }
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
};

struct RaiseToPower {
  FloatRows a, b, result;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t d = 0; d < a.cols; ++d) result[row][d] += powf(a[row][d], *b[row]);
  }
};

}  // namespace paddle
