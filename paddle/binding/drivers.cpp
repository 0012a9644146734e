#include "paddle/binding/drivers.h"

#include <gflags/gflags.h>
#include <pybind11/pybind11.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>

#include "gserver/machines/network_types.h"
#include "math/cpu/threads.h"
#include "paddle/binding/message.h"
#include "parameter/stored_model.h"
#include "trainer/flags.h"
#include "trainer/job.h"
#include "trainer/pass_folder.h"
#include "trainer/predict/port_job.h"
#include "trainer/predict/predict_job.h"
#include "trainer/report/run_files.h"
#include "trainer/stop_signals.h"
#include "utils/error.h"
#include "utils/timer.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;
using Words = std::vector<std::string>;

Words wordsOf(const py::handle& texts) {
  Words words;
  for (const py::handle text : texts) words.push_back(bytesOf(text));
  return words;
}

template <class Texts>
py::list listOf(const Texts& texts) {
  py::list list;
  for (const std::string& text : texts) list.append(textOf(text));
  return list;
}

/// What the config raises passes through the engine unchanged.
Host hostOf(const py::function& parse) {
  return {.parseConfig = [&parse](const std::string& path, const std::string& arguments) {
    const py::gil_scoped_acquire lock;
    const py::object config = parse(textOf(path), textOf(arguments));
    return dynamic_cast<const TrainerConfig&>(*config.cast<const MessageView&>().message);
  }};
}

/// While one lives, the thread computes with `count` threads and without the GIL.
class Computing {
 public:
  explicit Computing(int count) { setThreadCount(count); }
  Computing(const Computing&) = delete;
  ~Computing() { setThreadCount(before_); }  // NOLINT(bugprone-exception-escape): it was valid

 private:
  py::gil_scoped_release unlock_;
  int before_ = threadCount();
};

/// The flags and the log belong to the whole process. While one of these lives, this thread has
/// them, with the flags at their defaults. A training's callback may make another.
class FlagTurn {
 public:
  FlagTurn() : console_(running_.lock()) {
    if (!console_) running_ = console_ = std::make_shared<Console>();
    std::vector<gflags::CommandLineFlagInfo> flags;
    gflags::GetAllFlags(&flags);
    for (const auto& flag : flags) {
      if (flag.is_default || flag.filename.find("trainer/") == std::string::npos) continue;
      gflags::SetCommandLineOption(flag.name.c_str(), flag.default_value.c_str());
    }
  }

  bool isNested() const { return console_.use_count() > 1; }
  Console& console() const { return *console_; }

 private:
  static inline std::recursive_mutex mutex_;
  static inline std::weak_ptr<Console> running_;

  Computing computing_{threadCount()};
  std::lock_guard<std::recursive_mutex> lock_{mutex_};
  gflags::FlagSaver flagsAsTheyWere_;
  std::shared_ptr<Console> console_;
};

/// Calls Python from code that an exception must not cross, and keeps the first for later.
class Callbacks {
 public:
  /// False once one has raised; no more are made then.
  template <class Call>
  bool make(const Call& call) {
    if (raised_) return false;
    const py::gil_scoped_acquire lock;
    try {
      call();
    } catch (const py::error_already_set&) {
      raised_ = std::current_exception();
    }
    return !raised_;
  }

  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  std::exception_ptr raised_;
};

int train(const py::list& flags, const py::function& parse, const py::function& onRecord) {
  const Words words = wordsOf(flags);
  Callbacks callbacks;
  const FlagTurn turn;
  require(!turn.isNested(), "paddle.train cannot be called while it runs");
  const RecordListener listener([&](const std::string& line) {
    if (!callbacks.make([&] { onRecord(py::bytes(line)); })) requestStop();
  });
  const int status = runJob(readTrainFlags(words), hostOf(parse), turn.console());
  callbacks.rethrow();
  return status;
}

/// A tensor of the CPU, for NumPy to view.
struct HostArray {
  Tensor tensor;

  py::buffer_info describe() const {
    const bool areIds = tensor.type() == DType::Int64;
    const py::ssize_t bytes = paddle::bytesOf(tensor.type());
    return {tensor.address(),
            bytes,
            areIds ? "q" : "f",
            2,
            {tensor.rows(), tensor.cols()},
            {tensor.rowStride() * bytes, bytes}};
  }
};

/// A copy of a contiguous array of float32 or int64, or no tensor for None.
Tensor tensorOf(const py::handle& array, DType type) {
  if (array.is_none()) return {};
  const py::buffer_info info = py::reinterpret_borrow<py::buffer>(array).request();
  require(info.itemsize == paddle::bytesOf(type) && PyBuffer_IsContiguous(info.view(), 'C') != 0,
          "expected a contiguous array of {}", type == DType::Int64 ? "int64" : "float32");
  Tensor tensor = Tensor::empty(cpu(), Shape(std::span(info.shape)), type);
  if (info.size > 0) std::memcpy(tensor.address(), info.ptr, info.size * info.itemsize);
  return tensor;
}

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

  py::dict run(const py::list& files, const std::string& format) {
    if (portJob_) return runPorts(wordsOf(files));
    std::vector<ResultColumn> columns;
    collect(wordsOf(files), format, columns);
    py::dict results;
    for (const ResultColumn& one : columns) results[textOf(one.field.name)] = one.toPython();
    return results;
  }

 private:
  py::dict runPorts(Words files) {
    std::vector<NamedArray> arrays;
    {
      const Computing computing(threads_);
      const std::lock_guard lock(mutex_);
      use_->setInputs(std::move(files), "");
      arrays = portJob_->run();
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

Ragged raggedOf(const py::handle& starts) {
  return starts.is_none() ? Ragged() : Ragged(tensorOf(starts, DType::Int64).toVector<int64_t>());
}

/// `parts` are those of `_ArgumentParts` in _core.pyi.
Argument argumentOf(const py::dict& parts) {
  const py::object get = parts.attr("get");
  Argument argument{tensorOf(get("values"), DType::Float32), raggedOf(get("sequence_starts")),
                    raggedOf(get("subsequence_starts"))};
  if (parts.contains("ids")) argument.value = tensorOf(parts["ids"], DType::Int64);
  if (parts.contains("texts")) argument.texts = std::make_shared<Words>(wordsOf(get("texts")));
  if (!parts.contains("columns")) return argument;
  return argument.with(SparseRows{raggedOf(parts["offsets"]),
                                  tensorOf(parts["columns"], DType::Int64), argument.value,
                                  parts["width"].cast<int64_t>()});
}

py::dict partsOf(const Argument& argument) {
  py::dict parts;
  if (!argument.isEmpty()) {
    parts[argument.holdsIds() ? "ids" : "values"] =
        HostArray{argument.sparse ? toDense(argument.sparse) : argument.value.clone()};
  }
  const auto addLevel = [&](const char* name, const Ragged& level) {
    if (level) parts[name] = HostArray{level.onDevice().clone()};
  };
  addLevel("sequence_starts", argument.sequences);
  addLevel("subsequence_starts", argument.subSequences);
  return parts;
}

/// Python cannot look inside, so the shapes stay those that its machine expects.
struct MachineState {
  std::shared_ptr<const TrainerConfig> origin;
  CarriedState carried;
};

struct MachineParameter {
  std::shared_ptr<Parameter> parameter;
};

class Machine {
 public:
  Machine(const py::list& flags, const py::function& parse) {
    const Words words = wordsOf(flags);
    const FlagTurn turn;
    const Options options = readTrainFlags(words);
    if (options.threads > 0) setThreadCount(options.threads);
    threads_ = threadCount();
    const std::filesystem::path model = findModel(options.initModelPath.value_or(""));
    config_ = std::make_shared<const TrainerConfig>(
        model.empty()
            ? ConfigFile(options.config, options.argumentsForConfig(), DataUse::None, hostOf(parse))
                  .config()
            : predict::configOfModel(model, options, hostOf(parse)));
    network_ = makeNetwork(config_->model_config(),
                           {.optimize = options.optimize, .seed = options.seed.value_or(1)});
    model.empty() ? network_->randParameters() : predict::loadValues(model, *network_);
  }

  py::list inputNames() const { return listOf(network_->config().input_layer_names()); }
  py::list outputNames() const { return listOf(network_->config().output_layer_names()); }

  py::dict parameters() const {
    py::dict all;
    for (const auto& parameter : network_->getParameters()) {
      all[textOf(parameter->name())] = MachineParameter{parameter};
    }
    return all;
  }

  py::list forward(const py::list& inputs, bool trains) {
    Arguments batch;
    for (const py::handle parts : inputs) batch.push_back(argumentOf(parts.cast<py::dict>()));
    const PassType pass = trains ? PassType::Train : PassType::Test;
    py::list outputs;
    for (const Argument& output : alone([&] { return network_->forward(batch, pass); })) {
      outputs.append(partsOf(output));
    }
    return outputs;
  }

  void backward(const py::list& outputGradients, const py::object& callback) {
    std::vector<Tensor> gradients;
    for (const py::handle one : outputGradients) gradients.push_back(tensorOf(one, DType::Float32));
    Callbacks callbacks;
    alone([&] {
      network_->setOutputGrad(gradients);
      network_->backward([&](const Parameter& parameter) {
        if (!callback.is_none()) callbacks.make([&] { callback(textOf(parameter.name())); });
      });
    });
    callbacks.rethrow();
  }

  void clearGradients() {
    alone([&] {
      for (const auto& parameter : network_->getParameters()) parameter->gradient().clear();
    });
  }

  py::dict layerOutput(const std::string& layer) {
    return partsOf(alone([&] { return network_->getLayerOutput(layer); }));
  }

  MachineState state() {
    return {config_, alone([&] { return network_->getState(); })};
  }
  void resetState() {
    alone([&] { network_->resetState(); });
  }
  void setState(const MachineState& state) {
    require(state.origin == config_, "the state is that of another machine");
    alone([&] { network_->setState(state.carried); });
  }

  void save(const py::str& path) {
    const std::string file = bytesOf(path);
    alone([&] { saveModelFile(file, *config_, network_->getParameters()); });
  }

 private:
  template <class Work>
  std::invoke_result_t<Work> alone(const Work& work) {
    require(!isBusy_.exchange(true),
            "the machine is in use, by another thread or by the backward pass of this callback");
    const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> release(
        &isBusy_, [](std::atomic<bool>* isBusy) { *isBusy = false; });
    const Computing computing(threads_);
    return work();
  }

  std::shared_ptr<const TrainerConfig> config_;
  std::unique_ptr<NeuralNetwork> network_;
  int threads_ = 1;
  std::atomic<bool> isBusy_ = false;
};

void bindMachine(py::module_& module) {
  py::class_<HostArray>(module, "HostArray", py::buffer_protocol())
      .def_buffer([](const HostArray& array) { return array.describe(); });
  const py::class_<MachineState> state(module, "MachineState");

  using Own = const MachineParameter&;
  py::class_<MachineParameter>(module, "MachineParameter")
      .def("is_static", [](Own own) { return own.parameter->isStatic(); })
      .def("grows", [](Own own) { return own.parameter->growingTable() != nullptr; })
      .def("gradient", [](Own own) { return HostArray{own.parameter->gradient().sum()}; })
      .def("value", [](Own own) {  // a table's rows move as it grows
        const Tensor& value = own.parameter->value();
        return HostArray{own.parameter->table() != nullptr ? value.clone() : value};
      });

  py::class_<Machine>(module, "Machine")
      .def(py::init<const py::list&, const py::function&>())
      .def("input_names", &Machine::inputNames)
      .def("output_names", &Machine::outputNames)
      .def("parameters", &Machine::parameters)
      .def("forward", &Machine::forward)
      .def("backward", &Machine::backward)
      .def("clear_gradients", &Machine::clearGradients)
      .def("layer_output", &Machine::layerOutput)
      .def("state", &Machine::state)
      .def("reset_state", &Machine::resetState)
      .def("set_state", &Machine::setState)
      .def("save", &Machine::save);
}

}  // namespace

void bindDrivers(py::module_& module) {
  module.def("train", &train);
  py::class_<LoadedModel>(module, "LoadedModel")
      .def(py::init<const py::list&, const py::function&>())
      .def("reads_columns", &LoadedModel::readsColumns)
      .def("predict", &LoadedModel::run);
  bindMachine(module);
}

}  // namespace paddle::binding
