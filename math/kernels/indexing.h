#pragma once

// The kernels of math/indexing.h. Unless it says otherwise, each call handles one row.

#include "math/kernels/kernel.h"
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

  PADDLE_HOST_DEVICE FoldShape foldShape() const {
    return FoldShape::over(matrix.cols / 4, kTeamSize, false);
  }
  PADDLE_HOST_DEVICE static int64_t join(int64_t a, int64_t b) { return a + b; }
  PADDLE_HOST_DEVICE void finish(int64_t row, int64_t rank) const { *ranks[row] = float(rank); }

  PADDLE_HOST_DEVICE int64_t share(int64_t row, int member, int members) const {
    const float* values = matrix[row];
    const int64_t column = *ids[row];
    int64_t rank = 0;
    int64_t j = member;
    for (; j < column; j += members) rank += values[j] < values[column] ? 0 : 1;
    if (j == column) j += members;
    for (; j < matrix.cols; j += members) rank += values[j] <= values[column] ? 0 : 1;
    return rank;
  }
};

struct GatherRows {
  FloatRows table, result;
  IdRows ids;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return table.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    const int64_t id = *ids[row];
    result[row][j] = (adds ? result[row][j] : 0) + (id < 0 ? 0 : table[id][j]);
  }
};

/// Where rows may collide, each call takes this many columns of all of them, in order. A GPU
/// sorts the rows instead: see sorted_rows.h.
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

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t i) const {
    const int64_t first = offsets[i];
    const int64_t length = offsets[i + 1] - first;
    const double total = Team::fold(
        length, emptyReduction(reduction), [&](int64_t r) { return double(*column[first + r]); },
        [&](double a, double b) { return combine(reduction, a, b); });
    Team::forEach(length, [&](int64_t r) { *result[first + r] = float(total); });
  }
};

}  // namespace paddle
