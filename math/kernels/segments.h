#pragma once

// The kernels of math/segments.h. Each call handles one segment.

#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"
#include "math/kernels/top_k.h"

namespace paddle {

struct SumSegment {
  FloatRows values, sums;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return sums.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    float sum = adds ? sums[s][j] : 0;
    for (int64_t row = offsets[s]; row < offsets[s + 1]; ++row) sum += values[row][j];
    sums[s][j] = sum;
  }
};

struct SpreadOverSegment {
  FloatRows values, result;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return values.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    const float value = values[s][j];
    for (int64_t row = offsets[s]; row < offsets[s + 1]; ++row) {
      result[row][j] = (adds ? result[row][j] : 0) + value;
    }
  }
};

struct MaxOfSegment {
  FloatRows values, maxima;
  IdRows rows;
  const int64_t* offsets;

  PADDLE_HOST_DEVICE int64_t parts() const { return values.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    float most = 0;
    int64_t best = -1;
    for (int64_t row = offsets[s]; row < offsets[s + 1]; ++row) {
      const float value = values[row][j];
      if (best < 0 || value > most || value != value) {
        most = value;
        best = row;
      }
    }
    maxima[s][j] = most;
    rows[s][j] = best;
  }
};

/// Segments share no rows, so calls never collide.
struct AddAtMaxima {
  FloatRows values, matrix;
  IdRows rows;

  PADDLE_HOST_DEVICE int64_t parts() const { return values.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    if (rows[s][j] >= 0) matrix[rows[s][j]][j] += values[s][j];
  }
};

struct BestOfSegment {
  float* scores;
  FloatRows positions;
  IdRows scratch;
  const int64_t* offsets;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    const int64_t length = offsets[s + 1] - offsets[s];
    const int64_t found = length < positions.cols ? length : positions.cols;
    TopKOfRow{
        {scores + offsets[s], 0, length}, {positions[s], 0, found}, {scratch[s], 0, found}}(0);
    for (int64_t j = 0; j < positions.cols; ++j) {
      positions[s][j] = j < found ? float(scratch[s][j]) : -1;
    }
  }
};

struct RowsAsFloats {
  IdRows rows;
  FloatRows result;

  PADDLE_HOST_DEVICE int64_t parts() const { return rows.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    result[s][j] = rows[s][j] < 0 ? 0 : float(rows[s][j]);
  }
};

}  // namespace paddle
