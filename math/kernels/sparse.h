#pragma once

// The kernels of math/sparse.h. Unless it says otherwise, each call handles one row.

#include "math/kernels/indexing.h"

namespace paddle {

struct SparseView {
  const int64_t* offsets;
  const int64_t* columns;
  const float* values;  // null: all 1

  /// Calls `visit(entry, column, value)` for each entry of the row.
  template <class Visit>
  PADDLE_HOST_DEVICE void forEach(int64_t row, Visit visit) const {
    for (int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      visit(entry, columns[entry], values == nullptr ? 1.F : values[entry]);
    }
  }
};

struct AddSparseToDense {
  SparseView sparse;
  FloatRows dense;

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    sparse.forEach(row, [&](int64_t, int64_t column, float value) { dense[row][column] += value; });
  }
};

struct MultiplySparse {
  SparseView left;
  FloatRows right, product;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return product.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    float sum = adds ? product[row][j] : 0;
    left.forEach(row,
                 [&](int64_t, int64_t column, float value) { sum += value * right[column][j]; });
    product[row][j] = sum;
  }
};

/// Each call handles a band of columns.
struct AddTransposedProduct {
  SparseView left;
  FloatRows right, sums;
  int64_t rows;

  PADDLE_HOST_DEVICE void operator()(int64_t band) const {
    const int64_t begin = band * kColumnsTogether;
    const int64_t end = begin + kColumnsTogether < sums.cols ? begin + kColumnsTogether : sums.cols;
    for (int64_t row = 0; row < rows; ++row) {
      left.forEach(row, [&](int64_t, int64_t column, float value) {
        for (int64_t j = begin; j < end; ++j) sums[column][j] += value * right[row][j];
      });
    }
  }
};

struct SampledProduct {
  SparseView pattern;
  FloatRows left, right, products;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t row) const {
    const int64_t first = pattern.offsets[row];
    Team::sumEach(
        pattern.offsets[row + 1] - first, left.cols,
        [&](int64_t i, int64_t j) { return left[row][j] * right[pattern.columns[first + i]][j]; },
        [&](int64_t i, float sum) { *products[first + i] = sum; });
  }
};

}  // namespace paddle
