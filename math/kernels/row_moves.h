#pragma once

// The kernels of math/row_moves.h. Each call handles one row. On a GPU, the number -1 marks a gap
// in a list of rows: see `sumRowsForUpdate`.

#include <cstring>

#include "math/kernels/rows_of.h"
#include "utils/philox.h"

namespace paddle {

template <class T>
struct TakeRows {
  RowsOf<T> source, result;
  const int64_t* rows;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    memcpy(result[row], source[rows[row]], source.cols * sizeof(T));
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return source.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    result[row][j] = rows[row] < 0 ? 0 : source[rows[row]][j];
  }
};

template <class T>
struct PutRows {
  RowsOf<T> values, destination;
  const int64_t* rows;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    memcpy(destination[rows[row]], values[row], values.cols * sizeof(T));
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return values.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    if (rows[row] >= 0) destination[rows[row]][j] = values[row][j];
  }
};

struct TakeUniformRows {
  FloatRows result;
  const int64_t* rows;
  uint64_t key;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t first = rows[row] * result.cols;
    auto words = randomBlock(key, first / 4);
    for (int64_t i = first; i < first + result.cols; ++i) {
      if (i % 4 == 0) words = randomBlock(key, i / 4);
      result[row][i - first] = unitFloat(words.v[i % 4]);
    }
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return result.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    const int64_t i = rows[row] * result.cols + j;
    result[row][j] = unitFloat(randomBlock(key, i / 4).v[i % 4]);
  }
};

}  // namespace paddle
