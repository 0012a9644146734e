#include "paddle/binding/eager_values.h"

#include "gserver/eager/recording.h"
#include "gserver/eager/tensor_operations.h"
#include "math/tensor_math.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;
using namespace eager;

/// What an array holds on to. It cannot be the Python tensor, which may get new memory.
struct ExportedMemory {
  Tensor tensor;
};

/// NumPy takes only a producer, not the capsule that one gave.
struct GivenCapsule {
  py::handle capsule;
};

const char* formatOf(DType type) {
  if (type == DType::Float32) return "f";
  return type == DType::Int64 ? "l" : "?";
}

/// Empty unless the memory is contiguous, aligned and of one of our types.
Tensor sharedWith(py::handle array, int flags) {
  const std::shared_ptr<Py_buffer> buffer(new Py_buffer{}, [](Py_buffer* held) {
    if (held->obj != nullptr) {
      const py::gil_scoped_acquire lock;
      PyBuffer_Release(held);
    }
    delete held;
  });
  if (PyObject_GetBuffer(array.ptr(), buffer.get(), flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) !=
      0) {
    PyErr_Clear();
    return {};
  }
  const std::string_view format = std::string_view(buffer->format) == "q" ? "l" : buffer->format;
  for (const DType type : {DType::Float32, DType::Int64, DType::Bool}) {
    if (format != formatOf(type) || reinterpret_cast<uintptr_t>(buffer->buf) % bytesOf(type) != 0) {
      continue;
    }
    return Tensor::share(buffer, cpu(), buffer->buf,
                         Shape(Lengths(buffer->shape, buffer->shape + buffer->ndim)), type);
  }
  return {};
}

/// Empty for anything that is not for DLPack, or is an array already.
py::object importedByDlpack(py::handle value) {
  if (PyCapsule_CheckExact(value.ptr())) {
    return numpy("from_dlpack")(GivenCapsule{value});
  }
  const bool isProducer =
      py::hasattr(value, "__dlpack__") && !py::isinstance(value, numpy("ndarray"));
  return isProducer ? numpy("from_dlpack")(value) : py::object();
}

Tensor tensorFrom(py::handle value) {
  if (Tensor shared = sharedWith(value, PyBUF_WRITABLE)) return shared;
  // NumPy 1 marks all that comes through DLPack as read-only.
  py::object array = importedByDlpack(value);
  if (Tensor shared = array ? sharedWith(array, 0) : Tensor()) return shared;

  array = numpy("asarray")(array ? array : value);
  const auto kind = array.attr("dtype").attr("kind").cast<char>();
  if (std::string_view("fiub").find(kind) == std::string_view::npos) {
    throw py::type_error(py::str("cannot make a tensor of {}; expected numbers")
                             .format(py::module_::import("reprlib").attr("repr")(value)));
  }
  const DType type = kind == 'f' ? DType::Float32 : kind == 'b' ? DType::Bool : DType::Int64;
  return sharedWith(array.attr("astype")(nameOf(type), "C"), PyBUF_WRITABLE);
}

template <class T>
Tensor numberOf(T value) {
  Tensor number = Tensor::empty(cpu(), {}, dtypeOf<T>());
  number.host<T>().front() = value;
  return number;
}

py::buffer_info describe(const ExportedMemory& memory) {
  const Tensor& tensor = memory.tensor;
  const Lengths lengths = lengthsOf(tensor.shape());
  const int64_t bytes = bytesOf(tensor.type());
  return {tensor.address(),    bytes,   formatOf(tensor.type()),
          std::ssize(lengths), lengths, py::detail::c_strides(lengths, bytes)};
}

void warnIfTraced(const Variable& variable) {
  const Recording* recording = Recording::current();
  if (recording == nullptr || !recording->varies(variable)) return;
  constexpr const char* kText =
      "the values of a tensor are read during a trace: the model keeps what follows from them for "
      "this example, such as the branch that is taken";
  if (PyErr_WarnEx(PyExc_UserWarning, kText, 1) != 0) throw py::error_already_set();
}

int getBuffer(PyObject* self, Py_buffer* view, int flags) {
  try {
    const auto& variable = py::handle(self).cast<const Variable&>();
    warnIfTraced(variable);
    return PyObject_GetBuffer(py::cast(ExportedMemory{variable.value()}).ptr(), view, flags);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
    return -1;
  }
}

}  // namespace

py::object numpy(const char* name) {
  static const py::handle kModule = py::module_::import("numpy").release();
  return kModule.attr(name);
}

int64_t integerOf(py::handle value) {
  const Py_ssize_t number = PyNumber_AsSsize_t(value.ptr(), nullptr);
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  return number;
}

std::vector<int64_t> integersOf(py::handle values) {
  if (values.is_none()) return {};
  if (!py::isinstance<py::iterable>(values)) return {integerOf(values)};
  std::vector<int64_t> all;
  for (const py::handle value : values) all.push_back(integerOf(value));
  return all;
}

std::vector<int> axesOf(py::handle values) {
  std::vector<int> axes;
  for (const int64_t axis : integersOf(values))
    axes.push_back(std::clamp<int64_t>(axis, INT_MIN, INT_MAX));
  return axes;
}

VariablePtr variableFrom(py::handle value) {
  if (PyFloat_Check(value.ptr())) return variableOf(numberOf(value.cast<float>()));
  if (py::isinstance<Variable>(value)) return value.cast<VariablePtr>();
  if (PyLong_CheckExact(value.ptr())) {
    const int64_t number = PyLong_AsLong(value.ptr());
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    return variableOf(numberOf(number));
  }
  return variableOf(tensorFrom(value));
}

Variables variablesFrom(py::handle values) {
  Variables all;
  for (const py::handle value : values) all.push_back(variableFrom(value));
  return all;
}

Tensor valuesFrom(py::handle value, DType type) {
  const Tensor given = variableFrom(value)->value();
  return given.type() == type ? given : convertedTo(type, convertedTo(DType::Float32, given));
}

py::object arrayOf(const Tensor& tensor) { return numpy("asarray")(ExportedMemory{tensor}); }

py::object readArray(const Variable& variable) {
  warnIfTraced(variable);
  return arrayOf(variable.value());
}

void bindMemory(py::module_& module, py::handle tensorClass) {
  py::class_<ExportedMemory>(module, "_Memory", py::buffer_protocol()).def_buffer(&describe);
  py::class_<GivenCapsule>(module, "_Capsule")
      .def("__dlpack__",
           [](const GivenCapsule& given, const py::kwargs&) { return given.capsule; });
  reinterpret_cast<PyTypeObject*>(tensorClass.ptr())->tp_as_buffer->bf_getbuffer = getBuffer;
}

}  // namespace paddle::binding
