// The extension `paddle._core`. Its interface is written down in paddle/_core.pyi.

#include <pybind11/pybind11.h>

#include "gserver/layers/definition.h"
#include "gserver/machines/model_builder.h"
#include "paddle/binding/drivers.h"
#include "paddle/binding/eager.h"
#include "paddle/binding/message.h"
#include "paddle/binding/process_group.h"
#include "paddle/binding/provider.h"
#include "proto/trainer_config.pb.h"
#include "trainer/command.h"
#include "trainer/config_file.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/plugin.h"

namespace paddle::binding {
namespace {

namespace py = pybind11;

/// `kind` and the name among the fields say whose they are in an error.
template <class Config>
Config configOf(const py::dict& fields, const char* kind) {
  std::string owner;
  if (fields.contains("name"))
    owner = fmt::format("{} {}", kind, bytesOf(py::repr(fields["name"])));
  Config config;
  fillMessage(config, fields, owner);
  return config;
}

/// Not `register_exception`, which loses a message that quotes bytes that are not UTF-8.
void bindError(py::module_& module) {
  static const py::handle kType = py::exception<Error>(module, "Error").release();
  py::register_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Error& error) {
      PyErr_SetObject(kType.ptr(), textOf(error.what()).ptr());
    }
  });
}

void bindModelBuilder(py::module_& module) {
  py::class_<ValueShape>(module, "ValueShape")
      .def_readonly("size", &ValueShape::size)
      .def_readonly("channels", &ValueShape::channels)
      .def_readonly("depth", &ValueShape::depth)
      .def_readonly("height", &ValueShape::height)
      .def_readonly("width", &ValueShape::width);

  py::class_<ModelBuilder>(module, "ModelBuilder")
      .def(py::init())
      .def("set_model_type", &ModelBuilder::setModelType)
      .def("enter_sub_model", &ModelBuilder::enterSubModel)
      .def("set_parameter_defaults",
           [](ModelBuilder& builder, const py::dict& fields) {
             builder.setParameterDefaults(configOf<ParameterConfig>(fields, "parameter"));
           })
      .def("set_storage_rule",
           [](ModelBuilder& builder, const py::object& rule) {
             if (rule.is_none()) return builder.setStorageRule({});
             builder.setStorageRule([rule](const std::string& name) {
               return configOf<ParameterConfig>(rule(textOf(name)), "parameter");
             });
           })
      .def("declare_parameter",
           [](ModelBuilder& builder, const py::dict& fields) {
             builder.declareParameter(configOf<ParameterConfig>(fields, "parameter"));
           })
      .def("add_layer",
           [](ModelBuilder& builder, const py::dict& fields) {
             return viewOf(builder.addLayer(configOf<LayerConfig>(fields, "layer")));
           })
      .def("add_evaluator",
           [](ModelBuilder& builder, const py::dict& fields) {
             builder.addEvaluator(configOf<EvaluatorConfig>(fields, "evaluator"));
           })
      .def("begin_group",
           [](ModelBuilder& builder, const py::dict& fields) {
             builder.beginGroup(configOf<SubModelConfig>(fields, "group"));
           })
      .def("add_memory",
           [](ModelBuilder& builder, const py::dict& memory, const py::dict& agent) {
             builder.addMemory(configOf<MemoryConfig>(memory, "memory"),
                               configOf<LayerConfig>(agent, "memory"));
           })
      .def("set_memory_input", &ModelBuilder::setMemoryInput)
      .def("end_group",
           [](ModelBuilder& builder, const py::dict& fields) {
             builder.endGroup(configOf<SubModelConfig>(fields, "group"));
           })
      .def("add_input", &ModelBuilder::addInput)
      .def("add_output", &ModelBuilder::addOutput)
      .def("shape_of", &ModelBuilder::shapeOf, py::return_value_policy::copy)
      .def("parameter", [](const ModelBuilder& builder,
                           const std::string& name) { return viewOf(builder.parameter(name)); })
      .def("finish", [](const ModelBuilder& builder) { return viewOf(builder.finish()); });
}

MessageView fitInPython(const py::dict& fields) {
  auto data = configOf<DataConfig>(fields, "data");
  const py::gil_scoped_release unlock;
  fitForRunningConfig(data);
  return viewOf(data.fitted());
}

TrainerConfig parseInPython(const py::function& parse, const std::string& path,
                            const std::string& arguments) {
  const py::gil_scoped_acquire lock;
  try {
    const py::object config = parse(textOf(path), textOf(arguments));
    return dynamic_cast<const TrainerConfig&>(*config.cast<const MessageView&>().message);
  } catch (const py::error_already_set& error) {
    throw Error(bytesOf(py::str(error.value())));
  }
}

int runInPython(const py::list& words, const py::function& parse) {
  std::vector<std::string> arguments;
  for (const py::handle word : words) arguments.push_back(bytesOf(word));
  const Host host{.parseConfig = std::bind_front(parseInPython, std::cref(parse))};
  const py::gil_scoped_release unlock;
  return runCommand(arguments, host);
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  bindError(module);
  bindMessage(module);
  bindModelBuilder(module);
  bindTensors(module);
  bindOperations(module);
  module.def("run_command", &runInPython, py::arg("arguments"), py::arg("parse_config"));
  module.def("fit_columns", &fitInPython, py::arg("data"));
  module.def("warn_once", [](const py::str& text) { warnOnce(bytesOf(text)); });
  module.def("load_plugin", [](const py::str& path) { loadPlugin(bytesOf(path)); });
  module.def("can_have_bias", [](const std::string& type) {
    const auto known = layerTypes().names();  // the builder reports an unknown type, with the layer
    return std::ranges::count(known, type) > 0 &&
           layerTypes().get(type).bias != LayerType::Bias::Never;
  });
  bindTraining(module);
  bindPredicting(module);
  bindMachine(module);
  bindProcessGroup(module);
  registerPythonProvider();
}

}  // namespace paddle::binding
