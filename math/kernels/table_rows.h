#pragma once

// The kernels of math/table_rows.h.

#include <cstring>

#include "math/kernels/indexing.h"
#include "math/kernels/row_moves.h"

namespace paddle {

/// Row `source` of a contribution, times `weight`, belongs to `row`.
struct RowTerm {
  int64_t row;
  int32_t source;
  float weight;
};

/// Each call handles a band of columns.
struct AddRowTerms {
  FloatRows values, sums;
  const RowTerm* terms;
  int64_t count;

  PADDLE_HOST_DEVICE int64_t parts() const { return kColumnsTogether; }
  PADDLE_HOST_DEVICE void operator()(int64_t band, int64_t part) const {
    const int64_t j = band * kColumnsTogether + part;
    for (const RowTerm* term = terms; j < sums.cols && term != terms + count; ++term) {
      sums[term->row][j] += term->weight * values[term->source][j];
    }
  }
};

struct TakeOutRows : TakeRows<float> {};

/// Two moves of the same rows and width.
template <class Move>
struct MoveTwoFields {
  Move first, second;

  PADDLE_HOST_DEVICE int64_t parts() const { return first.parts(); }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    first(row, j);
    second(row, j);
  }
};

/// Each call handles one row.
struct RenewStamps {
  FloatRows stamps;
  const int64_t* rows;
  float* ages;
  uint32_t now;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    uint32_t stamp = now;
    if (rows[i] >= 0) {
      memcpy(&stamp, stamps[rows[i]], sizeof stamp);
      memcpy(stamps[rows[i]], &now, sizeof now);
    }
    ages[i] = float(now - stamp);
  }
};

}  // namespace paddle
