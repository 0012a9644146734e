#pragma once

// Between Python's values and eager variables.

#include <pybind11/pybind11.h>

#include "gserver/eager/variable.h"

namespace paddle::binding {

/// What NumPy has of this name.
pybind11::object numpy(const char* name);

/// Of anything that has `__index__`.
int64_t integerOf(pybind11::handle value);
/// Of None, one number, or several.
std::vector<int64_t> integersOf(pybind11::handle values);
std::vector<int> axesOf(pybind11::handle values);

/// A tensor itself, or one of a number, an array, a list or a DLPack producer. It shares their
/// memory where it can.
eager::VariablePtr variableFrom(pybind11::handle value);
/// The same for each item.
eager::Variables variablesFrom(pybind11::handle values);
/// A copy of its values, or a view if it has that type. A trace takes it for a constant.
Tensor valuesFrom(pybind11::handle value, DType type);

/// An array of the same memory, which it keeps alive.
pybind11::object arrayOf(const Tensor& tensor);
/// The same for a user, who is warned if a trace will not see what follows from it.
pybind11::object readArray(const eager::Variable& variable);

/// Gives this class, and those that derive from it later, the buffer protocol.
void bindMemory(pybind11::module_& module, pybind11::handle tensorClass);

}  // namespace paddle::binding
