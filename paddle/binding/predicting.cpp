#include <cmath>

#include "paddle/binding/calls.h"
#include "paddle/binding/drivers.h"
#include "trainer/predict/port_job.h"
#include "trainer/predict/predict_job.h"
#include "utils/error.h"
#include "utils/timer.h"

namespace paddle::binding {
namespace {

/// One field of all the results: numbers, or else a Python object for each row.
struct ResultColumn {
  enum class Form { Empty, Text, List, Json };
  struct Cell {
    Form form = Form::Empty;
    Words texts;
  };

  bool holdsNumbers() const {
    return field.kind == predict::Field::Kind::Number || field.kind == predict::Field::Kind::Vector;
  }

  py::object toPython() const {
    if (holdsNumbers()) {
      py::object rows = py::module_::import("numpy").attr("frombuffer")(
          py::bytearray(reinterpret_cast<const char*>(numbers.data()), numbers.size() * 4), "f");
      if (field.kind == predict::Field::Kind::Number) return rows;
      return rows.attr("reshape")(-1, field.width);
    }
    const py::object parse = py::module_::import("json").attr("loads");
    py::list rows;
    for (const auto& [form, texts] : cells) {
      if (form == Form::Empty) rows.append(py::none());
      if (form == Form::Text) rows.append(textOf(texts[0]));
      if (form == Form::List) rows.append(listOf(texts));
      if (form == Form::Json) rows.append(parse(texts[0]));
    }
    return rows;
  }

  predict::Field field;
  std::vector<float> numbers;
  std::vector<Cell> cells;
};

class ColumnWriter final : public predict::ResultWriter {
 public:
  explicit ColumnWriter(std::vector<ResultColumn>& columns) : columns_(columns) {}

  void text(std::string_view value) override { add(Form::Text, {std::string(value)}); }
  void array(std::string_view json) override { add(Form::Json, {std::string(json)}); }
  void texts(std::span<const std::string_view> items, std::string_view /*separator*/) override {
    add(Form::List, {items.begin(), items.end()});
  }
  void numbers(std::span<const float> values) override {
    std::vector<float>& all = columns_[next_++].numbers;
    all.insert(all.end(), values.begin(), values.end());
  }

  void endRow() override {
    while (next_ < columns_.size()) {
      const ResultColumn& column = columns_[next_];
      column.holdsNumbers() ? numbers(std::vector<float>(column.field.width, NAN))
                            : add(Form::Empty, {});
    }
    next_ = 0;
    heedSignals();
  }
  void finish() override {}

 private:
  using Form = ResultColumn::Form;

  void add(Form form, Words texts) { columns_[next_++].cells.push_back({form, std::move(texts)}); }

  void heedSignals() {
    constexpr double kSecondsBetweenChecks = 0.1;
    if (sinceCheck_.seconds() < kSecondsBetweenChecks) return;
    sinceCheck_ = {};
    const py::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }

  std::vector<ResultColumn>& columns_;
  size_t next_ = 0;
  Stopwatch sinceCheck_;
};

class LoadedModel {
 public:
  LoadedModel(const py::list& flags, const py::function& parse) {
    Words words = wordsOf(flags);
    words.emplace_back("-");  // each call has its own input
    const FlagTurn turn;
    const auto& use = use_.emplace(words, predict::PredictJob::flagNames(), hostOf(parse));
    if (predict::PortJob::suits(use)) {
      portJob_.emplace(use);
    } else {
      job_.emplace(use);
    }
    threads_ = threadCount();
  }

  bool readsColumns() const { return use_->readsColumns(); }
  bool hasPorts() const { return portJob_.has_value(); }

  /// They are aligned, contiguous and in this machine's byte order, and are read where they lie.
  py::dict runOnArrays(const py::dict& arrays) {
    StoredArrays views;
    for (const auto& [name, array] : arrays) {
      const py::buffer_info info = py::reinterpret_borrow<py::buffer>(array).request();
      const NumberType* type =
          findNumberType(array.attr("dtype").attr("kind").cast<char>(), info.itemsize);
      require(type != nullptr, "an array has numbers of {} bytes; expected up to 8", info.itemsize);
      views.try_emplace(bytesOf(name), Shape(std::span(info.shape)), *type, info.ptr);
    }
    return runPorts([&] { return views; });
  }

  py::dict run(const py::list& files, const std::string& format) {
    if (portJob_) return runPorts([inputs = wordsOf(files)] { return readArrays(inputs); });
    std::vector<ResultColumn> columns;
    collect(wordsOf(files), format, columns);
    py::dict results;
    for (const ResultColumn& one : columns) results[textOf(one.field.name)] = one.toPython();
    return results;
  }

 private:
  py::dict runPorts(const std::function<StoredArrays()>& read) {
    std::vector<NamedArray> arrays;
    {
      const Computing computing(threads_);
      const std::lock_guard lock(mutex_);
      arrays = portJob_->run(read());
    }
    py::dict results;
    for (const auto& [name, values] : arrays) {
      py::list shape;
      for (int axis = 0; axis < values.shape().rank(); ++axis) shape.append(values.shape()[axis]);
      const py::bytearray content(static_cast<const char*>(values.address()),
                                  values.size() * paddle::bytesOf(values.type()));
      results[textOf(name)] =
          py::module_::import("numpy").attr("ndarray")(shape, numPyTypeOf(values.type()), content);
    }
    return results;
  }

  void collect(Words files, const std::string& format, std::vector<ResultColumn>& columns) {
    const Computing computing(threads_);
    const std::lock_guard lock(mutex_);
    use_->setInputs(std::move(files), format);
    job_->run([&](const std::vector<predict::Field>& fields) {
      for (const predict::Field& field : fields) columns.push_back({field});
      return std::make_unique<ColumnWriter>(columns);
    });
  }

  std::optional<predict::ModelUse> use_;
  std::optional<predict::PredictJob> job_;
  std::optional<predict::PortJob> portJob_;  // in its place
  int threads_ = 1;
  std::mutex mutex_;
};

}  // namespace

void bindPredicting(py::module_& module) {
  py::class_<LoadedModel>(module, "LoadedModel")
      .def(py::init<const py::list&, const py::function&>())
      .def("reads_columns", &LoadedModel::readsColumns)
      .def("has_ports", &LoadedModel::hasPorts)
      .def("predict", &LoadedModel::run)
      .def("predict_ports", &LoadedModel::runOnArrays);
}

}  // namespace paddle::binding
