#include "paddle/binding/provider_values.h"

#include <pybind11/pybind11.h>

#include <cmath>
#include <optional>
#include <string_view>

#include "gserver/dataproviders/numbers.h"
#include "utils/error.h"

namespace paddle::binding {
namespace py = pybind11;
namespace {

bool isText(py::handle value) { return PyUnicode_Check(value.ptr()) || PyBytes_Check(value.ptr()); }

/// `format` is as in the struct module. Null unless it is one real number.
const NumberType* numberTypeOf(std::string_view format, int64_t bytes) {
  if (format.find_first_of("@=<>!") == 0) format.remove_prefix(1);
  if (format.size() != 1) return nullptr;
  const auto isOneOf = [&](std::string_view codes) { return codes.find(format) != codes.npos; };
  if (isOneOf("efdg")) return findNumberType('f', bytes);
  if (isOneOf("bhilqn")) return findNumberType('i', bytes);
  if (isOneOf("BHILQN")) return findNumberType('u', bytes);
  return isOneOf("?") ? findNumberType('b', bytes) : nullptr;
}

/// The values of a NumPy array or the like, in row-major order and this machine's byte order.
class NumberBuffer {
 public:
  explicit NumberBuffer(py::handle value) {
    if (PyObject_CheckBuffer(value.ptr()) == 0 || isText(value)) return;
    if (PyObject_GetBuffer(value.ptr(), &view_, PyBUF_RECORDS_RO) != 0) {
      PyErr_Clear();  // as for an array of dates, whose items will then be refused one by one
      return;
    }
    const std::string_view format = view_.format == nullptr ? "B" : view_.format;
    type_ = numberTypeOf(format, view_.itemsize);
    const bool isSwapped = format.find_first_of(">!") == 0;
    if (type_ == nullptr || (!isSwapped && PyBuffer_IsContiguous(&view_, 'C') != 0)) return;
    copy_.resize(view_.len);
    if (PyBuffer_ToContiguous(copy_.data(), &view_, view_.len, 'C') != 0) throw std::bad_alloc();
    if (isSwapped) type_->swapByteOrder(copy_);
  }
  NumberBuffer(const NumberBuffer&) = delete;
  ~NumberBuffer() { PyBuffer_Release(&view_); }

  /// Whether the object is an array of numbers.
  explicit operator bool() const { return type_ != nullptr; }
  int rank() const { return view_.ndim; }
  int64_t lengthOf(int axis) const { return view_.shape[axis]; }
  int64_t size() const { return view_.len / view_.itemsize; }
  double operator[](int64_t index) const { return type_->valueAt(data(), index); }
  bool holdsIntegers() const { return type_->isIntegral(); }
  int64_t integerAt(int64_t index) const { return type_->integerAt(data(), index); }
  void copyTo(std::span<float> values) const { type_->toFloats(data(), values, {}); }

 private:
  const std::byte* data() const {
    return copy_.empty() ? static_cast<const std::byte*>(view_.buf) : copy_.data();
  }

  Py_buffer view_{};
  const NumberType* type_ = nullptr;
  std::vector<std::byte> copy_;
};

std::optional<double> toNumber(py::handle value) {
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (!PyLong_Check(value.ptr()) && PyObject_CheckBuffer(value.ptr()) != 0) {
    const NumberBuffer array(value);
    return array && array.size() == 1 ? std::optional(array[0]) : std::nullopt;
  }
  const double number =
      PyLong_Check(value.ptr()) ? PyLong_AsDouble(value.ptr()) : PyFloat_AsDouble(value.ptr());
  if (number != -1 || PyErr_Occurred() == nullptr) return number;
  PyErr_Clear();
  return std::nullopt;
}

/// The items of anything that has an order: a list, a tuple, an array, or an iterator like `map`.
std::optional<py::tuple> itemsOf(py::handle value) {
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) {
    if (isText(value) || PyDict_Check(value.ptr()) || PyAnySet_Check(value.ptr())) return {};
    if (!py::isinstance<py::iterable>(value)) return {};
  }
  return py::tuple(py::reinterpret_borrow<py::object>(value));
}

[[noreturn]] void failOnValue(size_t at, const std::string& found) {
  fail("value {} is {}; expected a number that is finite as a float32", at + 1, found);
}

void appendDenseRow(py::handle value, ColumnBuilder& column) {
  const int64_t dim = column.type().dim;
  if (const NumberBuffer array(value); array && array.rank() > 0) {
    require(array.size() == dim, "found {} values; expected {}", array.size(), dim);
    const std::span row = column.addRow();
    array.copyTo(row);
    const size_t bad = findNonFinite(row);
    if (bad < row.size()) failOnValue(bad, fmt::format("{}", array[int64_t(bad)]));
    return;
  }

  const std::optional<py::tuple> items = itemsOf(value);
  if (!items) fail("found {}; expected a list of {} numbers", describeValue(value), dim);
  require(items->size() == dim, "found {} values; expected {}", items->size(), dim);
  const std::span row = column.addRow();
  for (size_t i = 0; i < row.size(); ++i) {
    PyObject* item = PyTuple_GET_ITEM(items->ptr(), i);
    row[i] = float(toNumber(item).value_or(NAN));
    if (!std::isfinite(row[i])) failOnValue(i, describeValue(item));
  }
}

void appendId(py::handle value, ColumnBuilder& column) {
  const std::optional<double> number = toNumber(value);
  if (!number) fail("found {}; expected one id", describeValue(value));
  column.addId(toId(*number, column.type().dim));
}

void appendIntegerKey(py::handle value, ColumnBuilder& column) {
  const auto number = py::reinterpret_steal<py::object>(PyNumber_Index(value.ptr()));
  int overflow = 0;
  int64_t key = number ? PyLong_AsLongLongAndOverflow(number.ptr(), &overflow) : 0;
  if (overflow != 0) key = int64_t(PyLong_AsUnsignedLongLong(number.ptr()));
  if (PyErr_Occurred() == nullptr) return column.addId(key);
  PyErr_Clear();
  fail("found {}; expected one key, an int from -2**63 to 2**64 - 1", describeValue(value));
}

void appendStringKey(py::handle value, ColumnBuilder& column) {
  const auto bytes = py::reinterpret_steal<py::object>(
      PyUnicode_Check(value.ptr())
          ? PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape")
          : value.inc_ref().ptr());
  if (bytes && PyBytes_Check(bytes.ptr()))
    return column.addStringKey(bytes.cast<std::string_view>());
  PyErr_Clear();
  fail("found {}; expected one key, a str or bytes", describeValue(value));
}

/// Calls `append` with each index below `count`, and says in any Error which it had reached.
template <class Append>
void appendEach(const char* item, int64_t count, Append append) {
  int64_t index = 0;
  try {
    for (; index < count; ++index) append(index);
  } catch (const Error& error) {
    fail("{} {}: {}", item, index + 1, error.what());
  }
}

/// Adds a whole array of ids or keys without making a Python object of each; false if it is not
/// one.
bool appendIdArray(const char* item, py::handle value, ColumnBuilder& column) {
  const NumberBuffer array(value);
  if (!array || array.rank() != 1) return false;
  const bool areKeys = column.type().isKey();
  if (areKeys && !array.holdsIntegers()) return false;
  appendEach(item, array.size(), [&](int64_t i) {
    column.addId(areKeys ? array.integerAt(i) : toId(array[i], column.type().dim));
  });
  return true;
}

void appendSparseValue(double value, ColumnBuilder& column) {
  require(std::isfinite(float(value)), "the value is {}; expected one that is finite as a float32",
          value);
  column.addSparseValue(float(value));
}

/// Likewise for an [n, 2] array of columns and values.
bool appendPairArray(py::handle value, ColumnBuilder& column) {
  const NumberBuffer array(value);
  if (!array || array.rank() != 2 || array.lengthOf(1) != 2) return false;
  appendEach("entry", array.lengthOf(0), [&](int64_t i) {
    column.addId(toId(array[2 * i], column.type().dim));
    appendSparseValue(array[2 * i + 1], column);
  });
  return true;
}

void appendPair(py::handle value, ColumnBuilder& column) {
  const std::optional<py::tuple> pair = itemsOf(value);
  const std::optional<double> number =
      pair && pair->size() == 2 ? toNumber(PyTuple_GET_ITEM(pair->ptr(), 1)) : std::nullopt;
  if (!number) fail("found {}; expected a (column, value) pair of numbers", describeValue(value));
  appendId(PyTuple_GET_ITEM(pair->ptr(), 0), column);
  appendSparseValue(*number, column);
}

void appendSparseRow(py::handle value, ColumnBuilder& column) {
  const bool hasValues = column.type().kind == RowKind::SparseFloat;
  if (!(hasValues ? appendPairArray(value, column) : appendIdArray("entry", value, column))) {
    // Entries have no order, so here a set will do.
    const std::optional<py::tuple> items =
        PyAnySet_Check(value.ptr()) ? py::tuple(py::reinterpret_borrow<py::object>(value))
                                    : itemsOf(value);
    if (!items) {
      fail("found {}; expected a list of {}", describeValue(value),
           hasValues ? "(column, value) pairs" : "columns");
    }
    appendEach("entry", int64_t(items->size()), [&](int64_t i) {
      (hasValues ? appendPair : appendId)(PyTuple_GET_ITEM(items->ptr(), i), column);
    });
  }
  column.endSparseRow();
}

void appendAtLevel(py::handle value, ColumnBuilder& column, int level) {
  const SlotType& type = column.type();
  if (level == type.sequenceLevels) {
    if (type.isSparse()) return appendSparseRow(value, column);
    if (type.kind == RowKind::IntegerKey) return appendIntegerKey(value, column);
    if (type.kind == RowKind::StringKey) return appendStringKey(value, column);
    return type.kind == RowKind::Id ? appendId(value, column) : appendDenseRow(value, column);
  }
  const bool holdsRows = level + 1 == type.sequenceLevels;
  const bool takesIntegers = type.kind == RowKind::Id || type.kind == RowKind::IntegerKey;
  if (!(holdsRows && takesIntegers && appendIdArray("row", value, column))) {
    const char* item = holdsRows ? "row" : "sub-sequence";
    const std::optional<py::tuple> items = itemsOf(value);
    if (!items) fail("found {}; expected a list of {}s", describeValue(value), item);
    appendEach(item, int64_t(items->size()), [&](int64_t i) {
      appendAtLevel(PyTuple_GET_ITEM(items->ptr(), i), column, level + 1);
    });
  }
  column.endSequence(level);
}

}  // namespace

void appendValue(py::handle value, ColumnBuilder& column) { appendAtLevel(value, column, 0); }

std::string describeValue(py::handle value) {
  return py::str(py::module_::import("reprlib").attr("repr")(value));
}

}  // namespace paddle::binding
