#pragma once

// The kernels of math/indexing.h. Unless it says otherwise, each call handles one row.

#include "math/kernels/map.h"
#include "math/kernels/rows_of.h"

namespace paddle {

struct GatherColumns {
  FloatRows matrix, values;
  IdRows ids;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const { *values[row] = matrix[row][*ids[row]]; }
};

struct ScatterAddColumns {
  FloatRows matrix, values;
  IdRows ids;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const { matrix[row][*ids[row]] += *values[row]; }
};

/// A NaN ranks last, so that it never counts as a right answer.
struct RankOfColumns {
  FloatRows matrix, ranks;
  IdRows ids;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const float* values = matrix[row];
    const int64_t column = *ids[row];
    int64_t rank = 0;
    for (int64_t j = 0; j < column; ++j) rank += values[j] < values[column] ? 0 : 1;
    for (int64_t j = column + 1; j < matrix.cols; ++j) rank += values[j] <= values[column] ? 0 : 1;
    *ranks[row] = float(rank);
  }
};

struct GatherRows {
  FloatRows table, result;
  IdRows ids;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t id = *ids[row];
    for (int64_t j = 0; j < table.cols; ++j) {
      result[row][j] = (adds ? result[row][j] : 0) + (id < 0 ? 0 : table[id][j]);
    }
  }
};

/// Where rows may collide, each call takes this many columns of all of them, in order.
constexpr int64_t kColumnsTogether = 32;

struct ScatterAddRows {
  FloatRows table, values;
  IdRows ids;
  int64_t rows;

  PADDLE_HOST_DEVICE void operator()(int64_t band) const {
    const int64_t begin = band * kColumnsTogether;
    const int64_t end =
        begin + kColumnsTogether < table.cols ? begin + kColumnsTogether : table.cols;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t id = *ids[row];
      for (int64_t j = begin; id >= 0 && j < end; ++j) table[id][j] += values[row][j];
    }
  }
};

/// Each call handles one sequence.
struct ReduceWithinSequences {
  FloatRows column, result;
  const int64_t* offsets;
  Reduction reduction;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    double total = emptyReduction(reduction);
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) {
      total = combine(reduction, total, *column[row]);
    }
    for (int64_t row = offsets[i]; row < offsets[i + 1]; ++row) *result[row] = float(total);
  }
};

}  // namespace paddle
