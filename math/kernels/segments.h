#pragma once

// The kernels of math/segments.h. Each call handles one segment.

#include "math/kernels/rows_of.h"
#include "math/kernels/top_k.h"

namespace paddle {

struct SumSegment {
  FloatRows values, sums;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t j = 0; !adds && j < sums.cols; ++j) sums[s][j] = 0;
    for (int64_t row = offsets[s]; row < offsets[s + 1]; ++row) {
      for (int64_t j = 0; j < sums.cols; ++j) sums[s][j] += values[row][j];
    }
  }
};

struct SpreadOverSegment {
  FloatRows values, result;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t row = offsets[s]; row < offsets[s + 1]; ++row) {
      for (int64_t j = 0; j < values.cols; ++j) {
        result[row][j] = (adds ? result[row][j] : 0) + values[s][j];
      }
    }
  }
};

struct MaxOfSegment {
  FloatRows values, maxima;
  IdRows rows;
  const int64_t* offsets;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    const int64_t first = offsets[s];
    const bool isEmpty = first == offsets[s + 1];
    for (int64_t j = 0; j < values.cols; ++j) {
      maxima[s][j] = isEmpty ? 0 : values[first][j];
      rows[s][j] = isEmpty ? -1 : first;
    }
    for (int64_t row = first + 1; row < offsets[s + 1]; ++row) {
      for (int64_t j = 0; j < values.cols; ++j) {
        const float value = values[row][j];
        if (value > maxima[s][j] || value != value) {
          maxima[s][j] = value;
          rows[s][j] = row;
        }
      }
    }
  }
};

/// Segments share no rows, so calls never collide.
struct AddAtMaxima {
  FloatRows values, matrix;
  IdRows rows;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t j = 0; j < values.cols; ++j) {
      if (rows[s][j] >= 0) matrix[rows[s][j]][j] += values[s][j];
    }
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

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t j = 0; j < rows.cols; ++j) result[s][j] = rows[s][j] < 0 ? 0 : float(rows[s][j]);
  }
};

}  // namespace paddle
