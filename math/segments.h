#pragma once

// Primitives between the rows of a batch and one row for each segment of them.

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// Returns the sum of each segment's rows.
Tensor sumSegments(const Tensor& values, const Ragged& segments);
void sumSegments(const Tensor& values, const Ragged& segments, const Target& sums);
/// Gives each row of the result the row of `values` that belongs to its segment.
void spreadOverSegments(const Tensor& values, const Ragged& segments, const Target& result);

/// Both are [segments, columns].
struct SegmentMaxima {
  Tensor values;  ///< 0 for an empty segment; a NaN wins
  Tensor rows;    ///< int64: the first row of the batch that has the value, or -1
};

SegmentMaxima maxOfSegments(const Tensor& values, const Ragged& segments);
/// Adds values[s][c] to matrix[rows[s][c]][c], for the `rows` of a SegmentMaxima.
void addAtMaxima(const Tensor& values, const Tensor& rows, const Tensor& matrix);
/// Returns the `rows` of a SegmentMaxima as floats, with 0 for an empty segment.
Tensor rowsAsFloats(const Tensor& rows);

/// Returns a row of `k` floats for each segment of a one-column tensor: the positions in it of its
/// largest values, in the order of `topK`, and then -1s.
Tensor bestOfSegments(const Tensor& scores, const Ragged& segments, int64_t k);

}  // namespace paddle
