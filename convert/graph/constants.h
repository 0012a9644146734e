#pragma once

// Host access to the values of constants, which are contiguous.

#include "convert/graph/graph.h"

namespace paddle::convert {

/// As the attribute `to` of `cast` spells it.
std::string nameOfType(DType type);
/// Such as "float32[-1, 3]".
std::string describe(const ValueInfo& value);

/// Floats are cut towards 0, and stop at the ends of int64.
Lengths integersOf(const Tensor& tensor);
std::vector<double> numbersOf(const Tensor& tensor);
Tensor tensorOfIntegers(const Lengths& values, const Lengths& dims, DType type = DType::Int64);
Tensor tensorOfNumbers(const std::vector<double>& values, const Lengths& dims,
                       DType type = DType::Float32);

/// A new tensor of the values at these places, which count runs of `run` values.
Tensor takenFrom(const Tensor& tensor, const Lengths& places, const Lengths& dims, int64_t run = 1);
Tensor broadcastTo(const Tensor& tensor, const Lengths& dims);

}  // namespace paddle::convert
