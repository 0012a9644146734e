#pragma once

// Primitives for updating a few rows of a table.

#include <limits>
#include <span>

#include "math/gradient.h"

namespace paddle {

constexpr int64_t kMostTableRows = std::numeric_limits<uint32_t>::max();

/// One of several sets into which a table's rows fall, by their numbers alone.
struct RowShare {
  int index = 0;
  int count = 1;
};

/// A gradient that is zero outside some rows.
struct RowSums {
  Tensor rows;  ///< each once, in the order in which they first come
  Tensor sums;  ///< a row for each
};

/// How many ids and sparse entries there are in all.
int64_t entryCount(std::span<const RowContribution> contributions);

/// What it costs to update the rows of so many entries, for `threadsFor`.
int64_t workOnRows(int64_t entries, int64_t width);

/// The entries whose columns are in the share, of a matrix on the CPU.
SparseRows shareOf(const SparseRows& matrix, RowShare share);

/// Adds up what one or more contributions give to each row of the share. On a CPU the terms are
/// added in their own order, so a sum has the same bits however the rows are shared out.
RowSums sumRows(std::span<const RowContribution> contributions, RowShare share = {});

/// As `sumRows`, but a GPU does not wait to learn how many rows there are: it lists them in rising
/// order among gaps, which are -1. `takeRows`, `putRows` and the functions below pass over those.
RowSums sumRowsForUpdate(std::span<const RowContribution> contributions, RowShare share = {});

/// Adds the contribution to a table on a GPU, with no wait.
void addBySorting(const RowContribution& contribution, const Tensor& table);

/// The gradient, without turning one of a few rows into one of all rows. If it is one of all rows
/// already, `rows` is empty; and if it has had no contribution, `sums` is too.
RowSums inspectGradient(Gradient& gradient);
/// The same, through `sumRowsForUpdate`.
RowSums gradientForUpdate(Gradient& gradient);

/// As `takeRows`, for rows that this thread is about to put back changed.
void takeOutRows(const Tensor& table, const Tensor& rows, const Tensor& result);

/// A field of a table, and room for some of its rows.
struct FieldTile {
  const Tensor& field;
  const Tensor& tile;
};

/// As `takeOutRows` and `putRows` for each field, but with fewer visits to each row.
void takeOutRows(std::span<const FieldTile> fields, const Tensor& rows);
void putBackRows(std::span<const FieldTile> fields, const Tensor& rows);

/// `stamps` is a column that holds the bits of 32-bit times. Sets those of the listed rows to
/// `now`, and returns how old each was, as a column of floats.
Tensor renewStamps(const Tensor& stamps, const Tensor& rows, uint32_t now);

}  // namespace paddle
