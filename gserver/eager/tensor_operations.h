#pragma once

// Eager functions of tensors, with NumPy's meaning. Each is a layer of gserver/layers/tensor/. An
// Error names the function and the shapes.

#include <variant>

#include "gserver/eager/variable.h"
#include "gserver/layers/tensor/shapes.h"

namespace paddle::eager {

/// Operands of mixed types become floats, or ids if none is a float.
VariablePtr elementwise(const std::string& function, Variables operands);
VariablePtr cast(const VariablePtr& x, DType type);
VariablePtr detach(const VariablePtr& x);
/// `levels` are the lengths of each level of sequences, outermost first.
VariablePtr withLengths(const VariablePtr& x, const std::vector<Lengths>& levels);

VariablePtr reshape(const VariablePtr& x, const Lengths& lengths);
VariablePtr transpose(const VariablePtr& x, const std::vector<int>& axes);
/// `lengths` are those of the slice, but for axes of length 1.
VariablePtr slice(const VariablePtr& x, const std::vector<AxisSlice>& slices,
                  const Lengths& lengths);
VariablePtr gather(const VariablePtr& x, const VariablePtr& ids, int axis);
VariablePtr concat(Variables parts, int axis);

/// No axes means all of them.
VariablePtr reduce(const std::string& function, VariablePtr x, std::vector<int> axes,
                   bool keepsAxes);
VariablePtr matmul(VariablePtr x, VariablePtr y, bool transposesX = false,
                   bool transposesY = false);
VariablePtr softmax(const VariablePtr& x, int axis);

struct NewAxis {};
struct OtherAxes {};
/// One entry between brackets. A slice's own `axis` is not read, and a variable holds ids.
using Index = std::variant<int64_t, AxisSlice, NewAxis, OtherAxes, VariablePtr>;
VariablePtr index(const VariablePtr& x, std::vector<Index> entries);

}  // namespace paddle::eager
