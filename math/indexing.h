#pragma once

// Primitives that pick by id. There is one id for each row, and one out of range is an Error.

#include "math/kernels/map.h"
#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// An Error that names the row unless every id is from `least` to `most`.
void checkIds(const Tensor& ids, int64_t least, int64_t most);

/// Returns matrix[r][ids[r]], as one column.
Tensor gatherColumns(const Tensor& matrix, const Tensor& ids);
/// Adds values[r] to matrix[r][ids[r]].
void scatterAddColumns(const Tensor& values, const Tensor& ids, const Tensor& matrix);
/// Returns how many values of each row come before that column, largest first and ties from the
/// left.
Tensor rankOfColumns(const Tensor& matrix, const Tensor& ids);

/// Row r of the result is table[ids[r]], or zeros for the id -1.
void gatherRows(const Tensor& table, const Tensor& ids, const Target& result);
/// Adds row r of `values` to table[ids[r]], unless that id is -1.
void scatterAddRows(const Tensor& values, const Tensor& ids, const Tensor& table);

/// Reduces each sequence of a one-column tensor, and gives every row its sequence's result.
Tensor reduceWithinSequences(const Tensor& column, const Ragged& sequences, Reduction reduction);

}  // namespace paddle
