#include "paddle/binding/provider_samples.h"

#include <pybind11/pybind11.h>

#include <algorithm>

#include "paddle/binding/provider_values.h"

namespace paddle::binding {
namespace py = pybind11;
namespace {

constexpr int64_t kHeaviestSample = 1 << 30;

SlotType slotTypeOf(py::handle declared, const DataLayer& layer, bool isStrict) {
  SlotType type{.name = layer.name,
                .kind = RowKind(declared.attr("type").cast<int>()),
                .dim = declared.attr("dim").cast<int64_t>(),
                .sequenceLevels = declared.attr("seq_type").cast<int>(),
                .refusesRepeatedColumns = isStrict};
  if (layer.holdsKeys) {
    require(type.isKey() || type.kind == RowKind::Id,
            "slot '{}' feeds a key_layer; expected a type such as integer_key() or string_key()",
            layer.name);
    return type;
  }
  require(!type.isKey(), "slot '{}' is declared as keys; expected a key_layer to feed", layer.name);
  // The layers that read ids check them against their own range, which need not be this size.
  require(type.kind == RowKind::Id || type.dim == layer.size,
          "slot '{}' is declared with {} values in a row, but its data layer has size {}",
          layer.name, type.dim, layer.size);
  return type;
}

/// The value with a list in place of each iterator, down to `depth` levels below it.
py::object withoutIterators(py::object value, int depth) {
  if (PyIter_Check(value.ptr()) != 0) value = py::list(value);
  if (depth == 0 || (!py::isinstance<py::list>(value) && !py::isinstance<py::tuple>(value))) {
    return value;
  }
  py::list items;
  for (const py::handle item : value) {
    items.append(withoutIterators(py::reinterpret_borrow<py::object>(item), depth - 1));
  }
  return items;
}

void addValue(const py::object& value, ColumnBuilder& column) {
  try {
    appendValue(value, column);
  } catch (const Error& error) {
    fail("slot '{}': {}", column.type().name, error.what());
  }
}

}  // namespace

/// Where a sample keeps its slots, and what it weighs.
class BlockBuilder::Format {
 public:
  Format(py::handle setup, const std::vector<DataLayer>& inputs)
      : weigh_(setup.attr("calc_batch_size")),
        hasNamedSlots_(setup.attr("has_named_slots").cast<bool>()),
        takesBareValue_(inputs.size() == 1 && setup.attr("takes_bare_value").cast<bool>()),
        refusesExtraItems_(setup.attr("checks").cast<bool>()) {
    for (const DataLayer& input : inputs) names_.emplace_back(input.name);
  }

  py::list inInputOrder(py::handle sample) const {
    py::list values;
    if (py::isinstance<py::dict>(sample)) {
      require(hasNamedSlots_,
              "found a dict; expected a tuple, since the slots are declared by a list");
      for (const py::str& name : names_) {
        PyObject* value = PyDict_GetItem(sample.ptr(), name.ptr());
        if (value == nullptr) fail("the dict has no key '{}'", std::string(name));
        values.append(py::handle(value));
      }
    } else if (takesBareValue_) {
      values.append(sample);
    } else if (PyIter_Check(sample.ptr()) != 0) {
      return inInputOrder(py::list(py::reinterpret_borrow<py::object>(sample)));
    } else {
      if (!py::isinstance<py::tuple>(sample) && !py::isinstance<py::list>(sample)) {
        fail("found {}; expected a tuple of {} slots", describeValue(sample), names_.size());
      }
      const size_t count = py::len(sample);
      require(count == names_.size() || (count > names_.size() && !refusesExtraItems_),
              "found {} items; expected one for each of {} slots", count, names_.size());
      for (size_t slot = 0; slot < names_.size(); ++slot) values.append(sample[py::int_(slot)]);
    }
    return values;
  }

  bool hasWeights() const { return !weigh_.is_none(); }

  int64_t weightOf(const py::list& values) const {
    if (!hasWeights()) return 1;
    py::object result = weigh_(values);
    // Under Python 2, `len(words) / 2` was an int.
    if (py::isinstance<py::float_>(result) && result.attr("is_integer")().cast<bool>()) {
      result = py::int_(result);
    }
    const int64_t weight =
        PyIndex_Check(result.ptr()) != 0 ? PyNumber_AsSsize_t(result.ptr(), nullptr) : -1;
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    if (weight >= 0 && weight <= kHeaviestSample) return weight;
    fail("calc_batch_size gave {}; expected an int from 0 to {}", describeValue(result),
         kHeaviestSample);
  }

 private:
  py::object weigh_;
  bool hasNamedSlots_;
  bool takesBareValue_;
  bool refusesExtraItems_;
  std::vector<py::str> names_;
};

BlockBuilder::BlockBuilder(py::handle setup, const std::vector<DataLayer>& inputs)
    : format_(std::make_unique<Format>(setup, inputs)) {
  const py::list types = setup.attr("types");
  const bool isStrict = setup.attr("checks").cast<bool>();
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    columns_.emplace_back(slotTypeOf(types[slot], inputs[slot], isStrict));
  }
}

BlockBuilder::~BlockBuilder() = default;

std::vector<SlotType> BlockBuilder::slotTypes() const {
  std::vector<SlotType> types(columns_.size());
  std::ranges::transform(columns_, types.begin(), &ColumnBuilder::type);
  return types;
}

int64_t BlockBuilder::add(py::handle sample) {
  try {
    const py::list values = format_->inInputOrder(sample);
    for (size_t slot = 0; slot < columns_.size(); ++slot) {
      // calc_batch_size reads the value too, and an iterator such as `map` can be read only once.
      if (format_->hasWeights()) {
        values[slot] = withoutIterators(values[slot], columns_[slot].type().sequenceLevels);
      }
      addValue(values[slot], columns_[slot]);
    }
    return weights_.emplace_back(format_->weightOf(values));
  } catch (...) {
    for (ColumnBuilder& column : columns_) column.truncate(std::ssize(weights_));
    throw;
  }
}

SharedBlock BlockBuilder::finish() {
  if (weights_.empty()) return nullptr;
  auto block = std::make_shared<SampleBlock>();
  for (ColumnBuilder& column : columns_) block->columns.push_back(column.finish());
  block->weights = std::exchange(weights_, {});
  return block;
}

void BlockBuilder::clear() {
  for (ColumnBuilder& column : columns_) column.truncate(0);
  weights_.clear();
}

}  // namespace paddle::binding
