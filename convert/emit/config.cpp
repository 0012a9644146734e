// A graph's layers as a Python config.

#include <fmt/format.h>

#include "convert/emit/config_calls.h"
#include "convert/emit/emit.h"
#include "convert/emit/layer_code.h"
#include "convert/lower/lower.h"
#include "convert/parameters.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"
#include "utils/files.h"

namespace paddle::convert {
namespace {

using namespace eager_code;

constexpr const char* kConfig =
    R"("""A converted model. To train it, add a data source and a cost."""

from pathlib import Path

from paddle.trainer_config_helpers import *
{}
settings(batch_size=32, learning_rate=1e-3, learning_method=AdamOptimizer())
fine_tune(Path(__file__).with_name("weights.paddle"))

{})";

constexpr const char* kImportOfAnyLayer =
    "from paddle.trainer_config_helpers.layer_output import Link, add_layer\n";

/// Each layer gets the name of its variable.
void renameLayers(ModelConfig& model) {
  Identifiers identifiers(namesOfTheLanguage());
  std::map<std::string, std::string> names;
  for (LayerConfig& layer : *model.mutable_layers()) {
    std::string& name = names[layer.name()];
    layer.set_name(name = identifiers.claim(layer.name(), "layer"));
    for (LayerInputConfig& input : *layer.mutable_inputs()) {
      input.set_input_layer_name(names.at(input.input_layer_name()));
    }
  }
  for (std::string& name : *model.mutable_input_layer_names()) name = names.at(name);
  for (std::string& name : *model.mutable_output_layer_names()) name = names.at(name);
}

/// A parameter that one layer uses gets that layer's usual name for it, which a config need not
/// write. Those that no layer uses are dropped.
void renameParameters(LoweredModel& model) {
  struct Use {
    std::string* name;
    std::string usualName;
  };
  std::map<std::string, std::vector<Use>> uses;
  for (LayerConfig& layer : *model.config.mutable_layers()) {
    const auto note = [&](std::string* name, std::string usual) {
      uses[*name].push_back({name, std::move(usual)});
    };
    for (int i = 0; i < layer.inputs_size(); ++i) {
      if (!layer.inputs(i).has_input_parameter_name()) continue;
      note(layer.mutable_inputs(i)->mutable_input_parameter_name(), usualWeightName(layer, i));
    }
    if (layer.has_bias_parameter_name()) {
      note(layer.mutable_bias_parameter_name(), usualBiasName(layer));
    }
  }

  Identifiers sharedNames({});
  const auto values = std::exchange(model.values, {});
  for (ParameterConfig& parameter : std::exchange(*model.config.mutable_parameters(), {})) {
    const std::vector<Use>& own = uses[parameter.name()];
    if (own.empty()) continue;
    const std::string name =
        own.size() == 1 ? own.front().usualName : sharedNames.claim(parameter.name(), "shared");
    for (const Use& use : own) *use.name = name;
    model.values[name] = values.at(parameter.name());
    // Its values are stored, and one that is replaced should start as its layer's would.
    parameter.clear_initial_mean();
    parameter.clear_initial_std();
    parameter.set_name(name);
    *model.config.add_parameters() = std::move(parameter);
  }
}

LoweredModel layersOf(const Graph& graph, const ParameterList& parameters) {
  LoweredModel model = lower(graph);
  std::map<std::string, Tensor> given;
  for (const auto& parameter : parameters) given[parameter->name()] = parameter->value();
  for (const Value& weight : weightsOf(graph)) {
    if (productOf(weight->dims) == 0) continue;
    require(given.contains(weight->name), "the weight '{}' has no parameter", weight->name);
    model.values[weight->name] = given.at(weight->name);
  }
  renameLayers(model.config);
  renameParameters(model);
  return model;
}

}  // namespace

void emitConfig(const Graph& graph, const ParameterList& parameters,
                const std::filesystem::path& folder) {
  const LoweredModel model = layersOf(graph, parameters);
  ModelBuilder builder;
  for (const ParameterConfig& parameter : model.config.parameters()) {
    builder.declareParameter(parameter);
  }
  Lines lines(0);
  bool addsAnyLayer = false;
  for (const LayerConfig& layer : model.config.layers()) {
    builder.addLayer(layer);
    const std::string call = callThatAdds(layer, builder);
    addsAnyLayer = addsAnyLayer || call.starts_with("add_layer(");
    lines.add(layer.name() + " = " + call);
  }
  const auto& inputs = model.config.input_layer_names();
  const auto& outputs = model.config.output_layer_names();
  if (inputs.size() > 1) lines.add(callOf("inputs", {inputs.begin(), inputs.end()}));
  lines.add(callOf("outputs", {outputs.begin(), outputs.end()}));
  writeFile(folder / "config.py",
            fmt::format(kConfig, addsAnyLayer ? kImportOfAnyLayer : "", lines.text()));

  for (const std::string& output : outputs) builder.addOutput(output);
  TrainerConfig config;
  *config.mutable_model_config() = builder.finish();
  saveModelFile(folder / "weights.paddle", config,
                parametersWith(config.model_config(), model.values));
}

}  // namespace paddle::convert
