#include <atomic>
#include <cstring>

#include "gserver/machines/network_types.h"
#include "paddle/binding/calls.h"
#include "paddle/binding/drivers.h"
#include "parameter/stored_model.h"
#include "trainer/config_file.h"
#include "trainer/flags.h"
#include "trainer/pass_folder.h"
#include "trainer/predict/model_use.h"
#include "utils/error.h"

namespace paddle::binding {
namespace {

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

}  // namespace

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

}  // namespace paddle::binding
