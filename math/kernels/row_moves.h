#pragma once

// The kernels of math/row_moves.h. Each call handles one row.

#include <cstring>

#include "math/kernels/rows_of.h"

namespace paddle {

template <class T>
struct TakeRows {
  RowsOf<T> source, result;
  const int64_t* rows;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    memcpy(result[row], source[rows[row]], source.cols * sizeof(T));
  }
};

template <class T>
struct PutRows {
  RowsOf<T> values, destination;
  const int64_t* rows;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    memcpy(destination[rows[row]], values[row], values.cols * sizeof(T));
  }
};

}  // namespace paddle
