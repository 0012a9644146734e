#include <pybind11/stl.h>

#include "convert/lower/eager_operator.h"
#include "gserver/eager/optimizer.h"
#include "gserver/eager/trace.h"
#include "paddle/binding/eager.h"
#include "paddle/binding/eager_values.h"
#include "paddle/binding/message.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/config_file.h"
#include "trainer/pass_folder.h"
#include "utils/error.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;
using namespace eager;
using namespace py::literals;
using Names = std::vector<std::string>;

template <class Config>
Config messageOf(const py::dict& fields, const char* owner) {
  Config config;
  fillMessage(config, fields, owner);
  return config;
}

Operation::Input inputOf(const py::dict& fields) {
  Operation::Input input;
  for (const auto& [key, value] : fields) {
    const std::string field = py::str(key);
    if (value.is_none()) continue;
    if (field == "name") {
      input.name = bytesOf(value);
    } else if (field == "row_axes") {
      input.rowAxes = value.cast<uint8_t>();
    } else {
      require(field == "id_range", "an input has '{}'; expected name, row_axes or id_range", field);
      input.idRange = value.cast<int64_t>();
    }
  }
  return input;
}

Operation makeOperation(const py::object& layers, const std::vector<py::dict>& described,
                        Names outputs, bool keepsShape) {
  std::vector<Operation::Input> inputs(described.size());
  std::ranges::transform(described, inputs.begin(), inputOf);
  return {messageOf<ModelConfig>(py::dict("layers"_a = layers), "operation"), std::move(inputs),
          std::move(outputs),
          keepsShape ? Operation::Outputs::SameShape : Operation::Outputs::LeadingAxes};
}

py::object call(const Operation& operation, const py::args& operands, bool isTraining) {
  const Variables results = operation.run(variablesFrom(operands), isTraining);
  return results.size() == 1 ? py::cast(results.front()) : py::tuple(py::cast(results));
}

const TrainerConfig& trainerConfigOf(const MessageView& view) {
  const auto* config = dynamic_cast<const TrainerConfig*>(view.message.get());
  require(config != nullptr, "a model is given a {}; expected a TrainerConfig",
          view.message->GetDescriptor()->name());
  return *config;
}

Model openModel(const py::str& given, const py::str& arguments, const py::function& parse) {
  const Host host{.parseConfig = [&](const std::string& path, const std::string& words) {
    return trainerConfigOf(parse(textOf(path), textOf(words)).cast<const MessageView&>());
  }};
  const std::filesystem::path path = findModel(bytesOf(given));
  const bool isStored = isStoredModel(path);
  const bool isFolder = isStored && std::filesystem::is_directory(path);
  require(!isFolder || std::filesystem::exists(path / kConfigNameFile),
          "{} holds no network; expected a pass folder, or a save folder that has a {}",
          path.string(), kBestFile);
  const ConfigFile file(isFolder ? savedConfigPath(path) : path.string(), bytesOf(arguments),
                        DataUse::None, host);
  file.warnIfIgnored(bytesOf(arguments));
  Model model(file.config());
  if (const Names absent = isStored ? model.load(path) : Names(); !absent.empty()) {
    fail("{} has no values for parameter '{}'", path.string(), absent.front());
  }
  return model;
}

void bindModel(py::module_& module) {
  py::class_<Model> model(module, "Model");
  model
      .def(py::init([](const MessageView& config) { return Model(trainerConfigOf(config)); }),
           "config"_a)
      .def_static("open", &openModel, "path"_a, "arguments"_a, "parse_config"_a)
      .def_property_readonly("config", [](const Model& self) { return viewOf(self.config()); })
      .def_property_readonly("parameters",
                             [](const Model& self) {
                               py::dict all;
                               for (const auto& [name, weight] : self.weights())
                                 all[textOf(name)] = weight;
                               return all;
                             })
      .def(
          "load",
          [](Model& self, const py::str& path) { return self.load(findModel(bytesOf(path))); },
          "path"_a)
      .def("operation", &Model::operation, "outputs"_a = Names());
  for (const auto& [name, write] :
       {std::pair("save", &Model::save), {"save_config", &Model::saveConfig}}) {
    model.def(
        name,
        [method = write](const Model& self, const py::object& path, const py::dict& settings) {
          (self.*method)(bytesOf(py::module_::import("os").attr("fsdecode")(path)),
                         messageOf<TrainerConfig>(settings, "settings"));
        },
        "path"_a, "settings"_a = py::dict());
  }
}

py::list stateOf(Optimizer& optimizer) {
  py::list all;
  for (const auto& tensors : optimizer.state()) {
    py::dict own;
    for (const auto& [name, tensor] : tensors) own[textOf(name)] = variableOf(tensor);
    all.append(own);
  }
  return all;
}

NamedVariables namedVariablesOf(const py::dict& values) {
  NamedVariables all;
  for (const auto& [name, value] : values) all.emplace_back(bytesOf(name), variableFrom(value));
  return all;
}

void setState(Optimizer& optimizer, const std::vector<py::dict>& given) {
  Optimizer::State state(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    for (const auto& [name, values] : namedVariablesOf(given[i])) state[i][name] = values->value();
  }
  optimizer.setState(state);
}

void bindOptimizer(py::module_& module) {
  py::class_<Optimizer>(module, "Optimizer")
      .def(py::init([](const py::dict& settings, const std::vector<WeightPtr>& weights,
                       const py::dict& defaults) {
             require(std::ranges::count(weights, nullptr) == 0, "a parameter is None");
             return std::make_unique<Optimizer>(
                 messageOf<OptimizationConfig>(settings, "optimizer"), weights,
                 messageOf<ParameterConfig>(defaults, "optimizer"));
           }),
           "settings"_a, "parameters"_a, "defaults"_a = py::dict())
      .def_property("learning_rate", &Optimizer::rate, &Optimizer::setRate)
      .def("step", &Optimizer::step)
      .def("clear_gradients", &Optimizer::clearGradients)
      .def("catch_up", &Optimizer::catchUp)
      .def("state", &stateOf)
      .def("set_state", &setState, "state"_a);
}

Model traceInPython(const py::function& run, const py::dict& example, const py::function& names) {
  return trace([&](const Variables& inputs) { return variablesFrom(run(*py::cast(inputs))); },
               namedVariablesOf(example), [&] { return namedVariablesOf(names()); });
}

}  // namespace

void bindOperations(pybind11::module_& module) {
  py::class_<Operation>(module, "Operation")
      .def(py::init(&makeOperation), "layers"_a, "inputs"_a, "outputs"_a = Names(),
           "keeps_shape"_a = false)
      .def("__call__", &call, "training"_a = true)
      .def("config_for",
           [](const Operation& self, const py::args& inputs) {
             return viewOf(self.configFor(variablesFrom(inputs)));
           })
      .def_property_readonly("input_names", [](const Operation& self) {
        Names names;
        for (const Operation::Input& input : self.inputs()) names.push_back(input.name);
        return names;
      });
  using convert::EagerOperator;
  py::class_<EagerOperator>(module, "ImportedOperator")
      .def(py::init<std::string, std::vector<EagerOperator::Input>, convert::Attributes::Map>(),
           "op"_a, "inputs"_a, "attributes"_a)
      .def("__call__", &EagerOperator::run, "operands"_a);
  bindModel(module);
  bindOptimizer(module);
  module.def("trace", &traceInPython, "run"_a, "example"_a, "names"_a);
}

}  // namespace paddle::binding
