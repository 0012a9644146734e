#pragma once

// The kernels of math/selection.h. Unless it says otherwise, each call handles one row.

#include "math/kernels/rows_of.h"

namespace paddle {

/// Each call handles a band of columns, as wide as a cache line.
struct Transpose {
  static constexpr int64_t kBand = 16;

  FloatRows matrix, result;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t band) const {
    const int64_t begin = band * kBand;
    const int64_t end = begin + kBand < matrix.cols ? begin + kBand : matrix.cols;
    for (int64_t i = 0; i < result.cols; ++i) {
      for (int64_t j = begin; j < end; ++j) result[j][i] = (adds ? result[j][i] : 0) + matrix[i][j];
    }
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return kBand * result.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t band, int64_t part) const {
    const int64_t i = part / kBand;
    const int64_t j = band * kBand + part % kBand;
    if (j < matrix.cols) result[j][i] = (adds ? result[j][i] : 0) + matrix[i][j];
  }
};

struct KeepRowWithId {
  FloatRows source, result;
  IdRows ids;
  int64_t id;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return source.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    const bool isKept = *ids[row] == id;
    if (adds && !isKept) return;
    result[row][j] = (adds ? result[row][j] : 0) + (isKept ? source[row][j] : 0);
  }
};

struct IdEqualTo {
  IdRows ids, result;
  int64_t id;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const { *result[row] = *ids[row] == id ? 1 : 0; }
};

struct ColumnPastThreshold {
  FloatRows matrix, thresholds;
  IdRows result;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    double sum = 0;
    int64_t column = 0;
    for (; column < matrix.cols - 1; ++column) {
      sum += matrix[row][column];
      if (sum > *thresholds[row]) break;
    }
    *result[row] = column;
  }
};

}  // namespace paddle
