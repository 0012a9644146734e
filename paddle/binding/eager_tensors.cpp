// The classes `Tensor` and `Parameter`: their values, shapes and gradients.

#include <fmt/format.h>
#include <pybind11/stl.h>

#include <numeric>

#include "gserver/eager/runtime.h"
#include "gserver/eager/tape.h"
#include "gserver/eager/tensor_operations.h"
#include "gserver/layers/selection.h"
#include "paddle/binding/eager.h"
#include "paddle/binding/eager_arithmetic.h"
#include "paddle/binding/eager_values.h"
#include "paddle/binding/message.h"
#include "proto/parameter_config.pb.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;
using namespace eager;
using namespace py::literals;

/// For `f(2, 3)` as well as `f([2, 3])`.
py::object listIn(const py::args& arguments) {
  return arguments.size() == 1 ? py::object(arguments[0]) : py::object(arguments);
}

DType typeOf(py::handle given) {
  const auto kind = numpy("dtype")(given).attr("kind").cast<char>();
  if (kind == 'i' || kind == 'u') return DType::Int64;
  if (kind == 'f' || kind == 'b') return kind == 'f' ? DType::Float32 : DType::Bool;
  throw py::type_error(
      py::str("the dtype is {!r}; expected floats, integers or bool").format(given));
}

std::vector<Lengths> offsetsOf(const Variable& x) {
  const Argument& data = x.data;
  const auto own = [](const Ragged& level) {
    return Lengths(level.offsets().begin(), level.offsets().end());
  };
  if (data.subSequences) return {subSequenceStarts(data), own(data.subSequences)};
  return data.sequences ? std::vector<Lengths>{own(data.sequences)} : std::vector<Lengths>();
}

std::vector<Lengths> sequenceLengthsOf(const Variable& x) {
  std::vector<Lengths> levels = offsetsOf(x);
  for (Lengths& level : levels) {
    std::adjacent_difference(level.begin(), level.end(), level.begin());
    level.erase(level.begin());
  }
  return levels;
}

VariablePtr transposeAll(const VariablePtr& x) {
  std::vector<int> axes(x->shape().rank());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return transpose(x, axes);
}

py::object itemOf(const Variable& x) {
  if (x.shape().size() == 1) return readArray(x).attr("item")();
  throw py::value_error(
      fmt::format("the tensor is {}; expected one with a single value", x.shape().toString()));
}

int64_t lengthOf(const Variable& x) {
  if (x.shape().rank() == 0) throw py::type_error("the tensor has no axes");
  return x.shape().rows();
}

py::object represent(const py::object& self) {
  const auto& x = self.cast<const Variable&>();
  return py::str("{}(shape={}, dtype={}, stop_gradient={}{},\n{})")
      .format(py::type::of(self).attr("__name__"), x.shape().toString(), nameOf(x.type()),
              x.stopsGradient,
              x.data.sequences ? py::str(", lengths={}").format(sequenceLengthsOf(x)) : py::str(),
              arrayOf(x.value()));
}

/// With the same settings, but off the tape. The memory is copied, since arrays can write to it.
VariablePtr copyOf(const Variable& x, const py::object& /*memo*/) {
  const auto* weight = dynamic_cast<const Weight*>(&x);
  VariablePtr copy = weight != nullptr ? std::make_shared<Weight>(x.value(), *weight->attributes)
                                       : variableOf(x.value().clone());
  copy->data = x.data.with(copy->value());
  copy->stopsGradient = x.stopsGradient;
  copy->name = x.name;
  copy->isPersistable = x.isPersistable;
  return copy;
}

py::object formatted(const py::object& self, const py::str& style) {
  if (py::len(style) == 0) return represent(self);
  return itemOf(self.cast<const Variable&>()).attr("__format__")(style);
}

void bindShape(TensorClass& tensor) {
  tensor.def_property_readonly("shape", [](const Variable& x) { return lengthsOf(x.shape()); })
      .def_property_readonly("ndim", [](const Variable& x) { return x.shape().rank(); })
      .def_property_readonly("size", [](const Variable& x) { return x.shape().size(); })
      .def_property_readonly("dtype", [](const Variable& x) { return nameOf(x.type()); })
      .def_property_readonly("T", &transposeAll)
      .def("lod", &offsetsOf)
      .def("recursive_sequence_lengths", &sequenceLengthsOf)
      .def("with_lengths", &withLengths, "lengths"_a)
      .def(
          "astype", [](const VariablePtr& x, py::handle type) { return cast(x, typeOf(type)); },
          "dtype"_a)
      .def("reshape", [](const VariablePtr& x,
                         const py::args& shape) { return reshape(x, integersOf(listIn(shape))); })
      .def("transpose",
           [](const VariablePtr& x, const py::args& axes) {
             return axes.empty() ? transposeAll(x) : transpose(x, axesOf(listIn(axes)));
           })
      .def("__len__", &lengthOf)
      .def("__iter__", [](const py::object& self) {
        lengthOf(self.cast<const Variable&>());
        return py::reinterpret_steal<py::object>(PySeqIter_New(self.ptr()));
      });
}

void bindValues(TensorClass& tensor) {
  tensor
      .def(py::init([](py::handle value, bool copies) {
             Argument data = variableFrom(value)->data;
             if (copies) data.value = data.value.clone();
             return std::make_shared<Variable>(std::move(data));
           }),
           "value"_a, "copy"_a = false)
      .def_readwrite("name", &Variable::name)
      .def_readwrite("persistable", &Variable::isPersistable)
      .def("numpy", &readArray)
      .def("item", &itemOf)
      .def(
          "set_value",
          [](Variable& x, py::handle value) { x.setValue(valuesFrom(value, x.type())); }, "value"_a)
      .def("__bool__", [](const Variable& x) -> py::object { return py::bool_(itemOf(x)); })
      .def("__float__", [](const Variable& x) -> py::object { return py::float_(itemOf(x)); })
      .def("__int__", [](const Variable& x) -> py::object { return itemOf(x).attr("__int__")(); })
      .def("__repr__", &represent)
      .def("__format__", &formatted)
      .def("__deepcopy__", &copyOf)
      .def("__reduce__",  // without one, pickle's older protocols abort the process
           [](const Variable&) {
             throw py::type_error("cannot pickle a tensor; use save_dygraph, numpy() or deepcopy");
           })
      .def(
          "__array__",
          [](const Variable& x, py::handle type, py::handle copies) {
            return numpy(copies.is(py::bool_(true)) ? "array" : "asarray")(readArray(x), type);
          },
          "dtype"_a = py::none(), "copy"_a = py::none())
      .def("__dlpack__",
           [](const Variable& x, const py::kwargs& options) {
             return readArray(x).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__",
           [](const Variable& x) { return arrayOf(x.value()).attr("__dlpack_device__")(); });
}

void bindGradients(TensorClass& tensor) {
  tensor.def_readwrite("stop_gradient", &Variable::stopsGradient)
      .def("detach", &detach)
      .def(
          "backward",
          [](const VariablePtr& x, py::handle gradient) {
            TapeEntry::backward(
                x, gradient.is_none() ? Tensor() : valuesFrom(gradient, DType::Float32));
          },
          "gradient"_a = py::none())
      .def("gradient",
           [](const Variable& x) -> py::object {
             return x.hasHadGradient ? arrayOf(x.copyOfGradient()) : py::none();
           })
      .def(
          "set_gradient",
          [](Variable& x, py::handle value) { x.setGradient(valuesFrom(value, DType::Float32)); },
          "value"_a)
      .def_property_readonly("has_gradient",
                             [](const Variable& x) { return x.gradient.hasContributions(); })
      .def("clear_gradient", &Variable::clearGradient);
}

/// A parameter takes any attribute, so setting one of PyTorch's would do nothing and say nothing.
void refuseAttributesOfPyTorch(TensorClass& tensor) {
  using Names = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [name, ours] : Names{{"requires_grad", "stop_gradient, its opposite"},
                                        {"grad", "gradient(), set_gradient() or clear_gradient()"},
                                        {"data", "numpy() or set_value()"}}) {
    const auto refuse = [message = fmt::format("a tensor has no '{}'; use {}", name, ours)](
                            const py::args&) { throw py::attribute_error(message); };
    tensor.attr(name) = py::module_::import("builtins")
                            .attr("property")(py::cpp_function(refuse), py::cpp_function(refuse));
  }
}

void bindParameter(py::module_& module) {
  py::class_<Weight, Variable, WeightPtr>(module, "Parameter", py::dynamic_attr())
      .def(py::init([](py::handle value, const py::dict& attributes) {
             ParameterConfig config;
             fillMessage(config, attributes, "parameter");
             return std::make_shared<Weight>(valuesFrom(value, DType::Float32), config);
           }),
           "value"_a, "attributes"_a = py::dict())
      .def_property(
          "trainable", [](const Weight& weight) { return !weight.stopsGradient; },
          [](Weight& weight, bool isTrained) { weight.stopsGradient = !isTrained; })
      .def_property_readonly("attributes",
                             [](const Weight& weight) { return MessageView{weight.attributes}; });
}

}  // namespace

void bindTensors(pybind11::module_& module) {
  setRunnerOfLargeWork([](const std::function<void()>& work) {
    const py::gil_scoped_release unlock;
    work();
  });
  TensorClass tensor(module, "Tensor", py::buffer_protocol());
  bindMemory(module, tensor);
  bindValues(tensor);
  bindShape(tensor);
  bindGradients(tensor);
  refuseAttributesOfPyTorch(tensor);
  bindArithmetic(module, tensor);
  bindParameter(module);
  module.def("set_grad_enabled", &setTaping, "enabled"_a);
  module.def("seed", &setSeed, "value"_a);
  module.def("next_seed", [] { return nextRandom().key(); });
}

}  // namespace paddle::binding
