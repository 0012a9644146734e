#pragma once

#include <cmath>

#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"

namespace paddle {

/// Each call handles one row. Its k ids are a heap of the best columns so far, with the worst of
/// them at the root, so most columns cost one comparison.
struct TopKOfRow {
  FloatRows matrix, values;
  IdRows ids;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    const float* x = matrix[row];
    int64_t* heap = ids[row];
    const int64_t k = ids.cols;
    for (int64_t place = k; place-- > 0;) sink(x, heap, k, place, place);
    for (int64_t column = k; column < matrix.cols; ++column) {
      if (comesBefore(x, column, heap[0])) sink(x, heap, k, 0, column);
    }
    for (int64_t last = k; last-- > 0;) {
      const int64_t worst = heap[0];
      sink(x, heap, last, 0, heap[last]);
      heap[last] = worst;
      values[row][last] = x[worst];
    }
  }

  /// A team finds one place after another: the best column that comes after the one before.
  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t row) const {
    const float* x = matrix[row];
    int64_t found = -1;
    for (int64_t place = 0; place < ids.cols; ++place) {
      found = Team::fold(
          matrix.cols, int64_t{-1},
          [&](int64_t j) { return found < 0 || comesBefore(x, found, j) ? j : -1; },
          [&](int64_t a, int64_t b) { return a < 0 || (b >= 0 && comesBefore(x, b, a)) ? b : a; });
      onceIn<Team>([&] {
        ids[row][place] = found;
        values[row][place] = x[found];
      });
    }
  }

  PADDLE_HOST_DEVICE static bool comesBefore(const float* x, int64_t a, int64_t b) {
    if (x[a] < x[b]) return false;
    if (x[a] > x[b]) return true;
    const bool aIsNumber = x[a] >= -INFINITY;
    const bool bIsNumber = x[b] >= -INFINITY;
    return aIsNumber == bIsNumber ? a < b : aIsNumber;
  }

  /// Puts `column` at `place`, or as far below it as keeps the heap in order.
  PADDLE_HOST_DEVICE static void sink(const float* x, int64_t* heap, int64_t size, int64_t place,
                                      int64_t column) {
    for (int64_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
      if (child + 1 < size && comesBefore(x, heap[child], heap[child + 1])) ++child;
      if (comesBefore(x, heap[child], column)) break;
      heap[place] = heap[child];
      place = child;
    }
    heap[place] = column;
  }
};

}  // namespace paddle
