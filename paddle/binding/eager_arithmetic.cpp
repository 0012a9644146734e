#include "paddle/binding/eager_arithmetic.h"

#include <pybind11/stl.h>

#include "gserver/eager/tensor_operations.h"
#include "paddle/binding/eager_values.h"
#include "utils/error.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;
using namespace eager;
using namespace py::literals;

/// A number beside floats is made a float at once, which saves a step.
VariablePtr operandBeside(const Variable& other, py::handle value) {
  const bool isFloat = other.type() == DType::Float32 && PyLong_CheckExact(value.ptr());
  return isFloat ? variableFrom(py::float_(py::reinterpret_borrow<py::object>(value)))
                 : variableFrom(value);
}

VariablePtr combine(const std::string& function, const VariablePtr& x, const VariablePtr& y) {
  if (function == "matmul") return matmul(x, y);
  if (function != "and" && function != "or") return elementwise(function, {x, y});
  require(x->type() == DType::Bool && y->type() == DType::Bool, "{} of {}: expected bool", function,
          describeShapes({x, y}));
  return elementwise(function == "and" ? "minimum" : "maximum", {x, y});
}

void bindOperator(TensorClass& tensor, const std::string& method, const std::string& function,
                  bool isReflected) {
  const bool isPower = function == "power" && !isReflected;
  tensor.def(method.c_str(), [=](const VariablePtr& self, py::handle value) -> py::object {
    if (value.is_none() || PyUnicode_Check(value.ptr())) {
      return py::reinterpret_borrow<py::object>(Py_NotImplemented);
    }
    if (isPower && PyLong_CheckExact(value.ptr()) && integerOf(value) == 2) {
      return py::cast(elementwise("square", {self}));
    }
    const VariablePtr other = operandBeside(*self, value);
    return py::cast(isReflected ? combine(function, other, self) : combine(function, self, other));
  });
}

void bindOperators(TensorClass& tensor) {
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [name, function] : Names{{"add", "add"},
                                            {"sub", "subtract"},
                                            {"mul", "multiply"},
                                            {"truediv", "divide"},
                                            {"floordiv", "floor_divide"},
                                            {"mod", "modulo"},
                                            {"pow", "power"},
                                            {"matmul", "matmul"},
                                            {"and", "and"},
                                            {"or", "or"}}) {
    bindOperator(tensor, fmt::format("__{}__", name), function, false);
    bindOperator(tensor, fmt::format("__r{}__", name), function, true);
  }
  for (const auto& [name, function] : Names{{"lt", "less"},
                                            {"le", "less_equal"},
                                            {"gt", "greater"},
                                            {"ge", "greater_equal"},
                                            {"eq", "equal"},
                                            {"ne", "not_equal"}}) {
    bindOperator(tensor, fmt::format("__{}__", name), function, false);
  }
  tensor.attr("__hash__") =
      py::handle(reinterpret_cast<PyObject*>(&PyBaseObject_Type)).attr("__hash__");
  tensor.attr("__array_priority__") = 100;  // so that `array * tensor` is ours to compute
  for (const auto& [method, function] : Names{{"__neg__", "negative"}, {"__abs__", "abs"}}) {
    tensor.def(method, [name = function](const VariablePtr& x) { return elementwise(name, {x}); });
  }
  tensor.def("__invert__", [](const VariablePtr& x) {
    require(x->type() == DType::Bool, "not of {}: expected bool", describeShapes({x}));
    return elementwise("equal", {x, variableFrom(py::float_(0.0))});
  });
  for (const char* name : {"sum", "mean", "max", "min", "argmax", "argmin"}) {
    tensor.def(
        name,
        [name](const VariablePtr& x, py::handle axis, bool keepsAxes) {
          const std::vector<int> axes = axesOf(axis);
          return axes.empty() && !axis.is_none() ? x : reduce(name, x, axes, keepsAxes);
        },
        "axis"_a = py::none(), "keepdims"_a = false);
  }
}

void addIndex(py::handle entry, const Variable& x, std::vector<Index>& entries) {
  if (entry.is_none()) return entries.push_back(NewAxis());
  if (entry.ptr() == Py_Ellipsis) return entries.push_back(OtherAxes());
  if (PySlice_Check(entry.ptr())) {
    AxisSlice range{};
    if (PySlice_Unpack(entry.ptr(), &range.start, &range.end, &range.step) != 0) {
      throw py::error_already_set();
    }
    return entries.push_back(range);
  }
  if (PyLong_CheckExact(entry.ptr()) || py::isinstance(entry, numpy("integer"))) {
    return entries.push_back(integerOf(entry));
  }
  const VariablePtr ids = variableFrom(entry);
  if (ids->type() != DType::Bool) {
    return entries.push_back(ids->shape().size() == 0 ? cast(ids, DType::Int64) : ids);
  }
  const Lengths mask = lengthsOf(ids->shape());
  const Lengths lengths = lengthsOf(x.shape());
  require(!std::ranges::search(lengths, mask).empty(),
          "indexing of {}: the mask is {}; expected the lengths of its axes", x.shape().toString(),
          ids->shape().toString());
  for (const py::handle places : numpy("nonzero")(readArray(*ids))) {
    entries.emplace_back(variableFrom(places));
  }
}

VariablePtr getItem(const VariablePtr& x, const py::object& given) {
  std::vector<Index> entries;
  const py::tuple all = py::isinstance<py::tuple>(given) ? py::tuple(given) : py::make_tuple(given);
  try {
    for (const py::handle entry : all) addIndex(entry, *x, entries);
    return index(x, std::move(entries));
  } catch (const Error& error) {
    throw py::index_error(error.what());
  }
}

void bindFunctions(py::module_& module) {
  module.def("elementwise", [](const std::string& function, const py::args& operands) {
    return elementwise(function, variablesFrom(operands));
  });
  module.def(
      "matmul",
      [](py::handle x, py::handle y, bool transposesX, bool transposesY) {
        return matmul(variableFrom(x), variableFrom(y), transposesX, transposesY);
      },
      "x"_a, "y"_a, "transpose_x"_a = false, "transpose_y"_a = false);
  module.def(
      "concat", [](py::handle parts, int axis) { return concat(variablesFrom(parts), axis); },
      "input"_a, "axis"_a = 0);
  module.def(
      "softmax", [](py::handle x, int axis) { return softmax(variableFrom(x), axis); }, "x"_a,
      "axis"_a = -1);
}

}  // namespace

void bindArithmetic(pybind11::module_& module, TensorClass& tensor) {
  bindOperators(tensor);
  tensor.def("__getitem__", &getItem);
  bindFunctions(module);
}

}  // namespace paddle::binding
