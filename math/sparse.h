#pragma once

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// A matrix that lists its non-zero entries, row by row. Within a row the columns may come in any
/// order, and one that is listed twice counts twice.
struct SparseRows {
  Ragged entries;  ///< which entries belong to each row
  Tensor columns;  ///< int64 [entries], each below `width`
  Tensor values;   ///< float [entries, 1]; empty if all are 1
  int64_t width = 0;

  explicit operator bool() const { return static_cast<bool>(entries); }
  int64_t rows() const { return entries.count(); }
  Device& device() const { return columns.device(); }

  /// The same pattern with other values; with none, ones.
  SparseRows with(Tensor other) const { return {entries, columns, std::move(other), width}; }
  SparseRows to(Device& device) const {
    return {entries.to(device), columns.to(device), values.to(device), width};
  }
};

Tensor toDense(const SparseRows& matrix);

/// `right` is [width, n] and the product [rows, n].
void multiplySparse(const SparseRows& left, const Tensor& right, const Target& product);

/// Adds the transpose of `left` times `right`, [rows, n], to `sums`, [width, n]. Only the rows of
/// `sums` that `left` lists as columns are touched.
void addTransposedProduct(const SparseRows& left, const Tensor& right, const Tensor& sums);

/// For each entry (r, c) of the pattern, left[r] . right[c], as one column. Its gradients are the
/// two products above.
Tensor sampledProduct(const SparseRows& pattern, const Tensor& left, const Tensor& right);

}  // namespace paddle
