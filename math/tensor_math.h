#pragma once

// Primitives on contiguous tensors of any rank, of floats or ids.

#include <vector>

#include "math/kernels/tensor_math.h"
#include "math/strided.h"

namespace paddle {

/// A view in another shape; of a copy, if there are gaps between the rows.
Tensor reshapedWhole(const Tensor& tensor, const Shape& shape);

/// The tensor itself, if it has that type. A bool converts only to and from a float.
Tensor convertedTo(DType type, const Tensor& tensor);

/// The tensor repeated to `shape`, by NumPy's rule.
StridedView broadcastView(const Tensor& tensor, const Shape& shape);

/// In these two, each operand has a value for each element of `shape`, or just one. With `slopeOf`
/// the result is the derivative in that operand.
Tensor applyFunction(LibraryFunction function, const std::vector<Tensor>& operands,
                     const Shape& shape, int slopeOf = ApplyLibraryFunction::kValue);
Tensor applyFunction(IntegerFunction function, const std::vector<Tensor>& operands,
                     const Shape& shape);

/// Undoes a broadcast of `shape` to the tensor's own, by reducing over the repeats. If there are
/// none it returns a view. An extreme needs at least one value.
Tensor reducedTo(const Shape& shape, const Tensor& tensor, AxisReduction reduction);

/// Where along `axis` the extremes are, with that axis kept at length 1.
Tensor placesOfExtremes(const Tensor& tensor, int axis, AxisReduction reduction);

}  // namespace paddle
