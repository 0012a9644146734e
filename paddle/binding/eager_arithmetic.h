#pragma once

#include <pybind11/pybind11.h>

#include "gserver/eager/variable.h"

namespace paddle::binding {

using TensorClass = pybind11::class_<eager::Variable, eager::VariablePtr>;

/// NumPy's operators, reductions and indexing, and the functions that compute with tensors.
void bindArithmetic(pybind11::module_& module, TensorClass& tensor);

}  // namespace paddle::binding
