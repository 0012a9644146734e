#pragma once

// Primitives that move whole rows, of floats or ids, by row numbers that the engine worked out
// itself. Unlike the ids of math/indexing.h, these are not checked.

#include <vector>

#include "math/tensor.h"
#include "utils/random.h"

namespace paddle {

Tensor rowNumbersOn(Device& device, const std::vector<int64_t>& rows);
/// `begin` and those after it, up to `end`.
Tensor rowNumbersOn(Device& device, int64_t begin, int64_t end);

/// Row r of the result is source[rows[r]].
Tensor takeRows(const Tensor& source, const Tensor& rows);
void takeRows(const Tensor& source, const Tensor& rows, const Tensor& result);
/// Overwrites destination[rows[r]] with values[r]. No row may be listed twice.
void putRows(const Tensor& values, const Tensor& rows, const Tensor& destination);

/// Gives row r of `result` what `fillUniform` gives row rows[r] of a matrix of its width.
void takeUniformRows(const Random& random, const Tensor& rows, const Tensor& result);

/// The rows of all the parts, one after another. There is at least one part.
Tensor stackRows(const std::vector<Tensor>& parts);

}  // namespace paddle
