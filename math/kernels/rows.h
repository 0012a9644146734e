#pragma once

// Irregular work on one row, or on one sequence of rows.

#include "math/kernels/map.h"

namespace paddle {

/// A NaN ranks last, so that it never counts as a right answer.
PADDLE_HOST_DEVICE inline int64_t rankInRow(const float* row, int64_t width, int64_t column) {
  int64_t rank = 0;
  for (int64_t j = 0; j < column; ++j) rank += row[j] < row[column] ? 0 : 1;
  for (int64_t j = column + 1; j < width; ++j) rank += row[j] <= row[column] ? 0 : 1;
  return rank;
}

PADDLE_HOST_DEVICE inline void reduceWithin(const float* values, int64_t begin, int64_t end,
                                            Reduction reduction, float* results) {
  double total = emptyReduction(reduction);
  for (int64_t row = begin; row < end; ++row) total = combine(reduction, total, values[row]);
  for (int64_t row = begin; row < end; ++row) results[row] = float(total);
}

}  // namespace paddle
