#include "gserver/machines/model_builder.h"

#include <algorithm>
#include <unordered_map>

#include "gserver/evaluators/evaluator.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/parameter_table.h"
#include "gserver/machines/shorthands.h"

namespace paddle {
namespace {

constexpr int kMostLayers = 100'000;
constexpr int kMostInputs = 10'000;

LayerType::Role roleOf(const LayerConfig& layer) { return layerTypes().get(layer.type()).role; }

void addLayersWithRole(const ModelConfig& model, LayerType::Role role,
                       google::protobuf::RepeatedPtrField<std::string>& names) {
  for (const LayerConfig& layer : model.layers()) {
    if (roleOf(layer) == role) *names.Add() = layer.name();
  }
}

void addRootSubModel(ModelConfig& model) {
  SubModelConfig& root = *model.add_sub_models();
  root.set_name("root");
  root.set_is_recurrent_layer_group(false);
  for (const LayerConfig& layer : model.layers()) root.add_layer_names(layer.name());
  *root.mutable_input_layer_names() = model.input_layer_names();
  *root.mutable_output_layer_names() = model.output_layer_names();
  for (const EvaluatorConfig& evaluator : model.evaluators()) {
    root.add_evaluator_names(evaluator.name());
  }
}

}  // namespace

struct ModelBuilder::State {
  struct Entry {
    const LayerConfig* config;
    ValueShape shape;
    bool isInput = false;
  };

  ModelConfig model;
  ParameterTable parameters;
  std::unordered_map<std::string, Entry> layers;
  std::unordered_map<std::string, int> unnamedCounts;  // by type

  Entry& entry(const std::string& name) {
    const auto found = layers.find(name);
    if (found == layers.end()) failOnUnknownLayer(name, model);
    return found->second;
  }

  Inference complete(LayerConfig layer) {
    require(!layers.contains(layer.name()), "an earlier layer has the same name");
    require(model.layers_size() < kMostLayers, "a model may have {} layers at most", kMostLayers);
    require(layer.has_type(), "it has no type");
    const LayerType& type = layerTypes().get(layer.type());
    expandShorthands(layer, type, model.layers().empty() ? "" : model.layers().rbegin()->name());
    require(layer.inputs_size() <= kMostInputs, "it has {} inputs; the limit is {}",
            layer.inputs_size(), kMostInputs);
    warnOfUnreadFields(layer, type);

    std::vector<ValueShape> inputs;
    for (const auto& input : layer.inputs())
      inputs.push_back(entry(input.input_layer_name()).shape);
    Inference inferred = infer(layer, std::move(inputs));
    inferred.config.set_active_type(layer.active_type());
    parameters.bind(inferred);
    return inferred;
  }
};

ModelBuilder::ModelBuilder() : state_(std::make_unique<State>()) {}

ModelBuilder::~ModelBuilder() = default;

void ModelBuilder::setParameterDefaults(const ParameterConfig& defaults) {
  state_->parameters.setDefaults(defaults);
}

void ModelBuilder::declareParameter(const ParameterConfig& parameter) {
  state_->parameters.declare(parameter);
}

const LayerConfig& ModelBuilder::addLayer(const LayerConfig& layer) {
  LayerConfig named = layer;
  int& unnamedCount = state_->unnamedCounts[layer.type()];
  if (layer.name().empty()) named.set_name(fmt::format("__{}_{}__", layer.type(), unnamedCount));
  Inference inferred = inContext(describe(named), [&] { return state_->complete(named); });

  if (layer.name().empty()) ++unnamedCount;
  LayerConfig& added = *state_->model.add_layers() = std::move(inferred.config);
  state_->layers[added.name()] = {&added, inferred.output};
  return added;
}

void ModelBuilder::addEvaluator(const EvaluatorConfig& evaluator) {
  EvaluatorConfig named = evaluator;
  if (named.name().empty()) named.set_name(named.type());
  inContext(fmt::format("evaluator '{}'", named.name()), [&] {
    makeEvaluator(named);
    for (const std::string& input : named.input_layers()) state_->entry(input);
  });
  *state_->model.add_evaluators() = named;
}

void ModelBuilder::addInput(const std::string& layer) {
  State::Entry& entry = state_->entry(layer);
  require(roleOf(*entry.config) == LayerType::Role::Data,
          "{} is given as an input; expected a data layer", describe(*entry.config));
  require(!std::exchange(entry.isInput, true), "layer '{}' is given as an input twice", layer);
  state_->model.add_input_layer_names(layer);
}

void ModelBuilder::addOutput(const std::string& layer) {
  state_->model.add_output_layer_names(state_->entry(layer).config->name());
}

const ValueShape& ModelBuilder::shapeOf(const std::string& layer) const {
  return state_->entry(layer).shape;
}

const ParameterConfig& ModelBuilder::parameter(const std::string& name) const {
  return state_->parameters.get(name);
}

ModelConfig ModelBuilder::finish() const {
  ModelConfig model = state_->model;
  require(!model.layers().empty(), "the model has no layers");
  model.set_type("nn");
  for (const ParameterConfig& parameter : state_->parameters.all())
    *model.add_parameters() = parameter;
  if (model.input_layer_names().empty()) {
    addLayersWithRole(model, LayerType::Role::Data, *model.mutable_input_layer_names());
  }
  if (model.output_layer_names().empty()) {
    addLayersWithRole(model, LayerType::Role::Cost, *model.mutable_output_layer_names());
  }
  if (model.output_layer_names().empty())
    model.add_output_layer_names(model.layers().rbegin()->name());
  addRootSubModel(model);
  return model;
}

ModelConfig completeModel(const ModelConfig& config, ModelEntry* current) {
  ModelBuilder builder;
  const auto addEach = [&](const char* field, const auto& entries, auto add) {
    for (int i = 0; i < entries.size(); ++i) {
      if (current != nullptr) *current = {field, i};
      (builder.*add)(entries[i]);
    }
    if (current != nullptr) *current = {};
  };
  require(config.type() == "nn" && config.sub_models_size() <= 1 && !config.has_external_config(),
          "the model has type '{}' and {} sub-models; this version runs one plain network, of type "
          "'nn'",
          config.type(), config.sub_models_size());
  builder.setParameterDefaults(config.parameter_defaults());
  addEach("parameters", config.parameters(), &ModelBuilder::declareParameter);
  addEach("layers", config.layers(), &ModelBuilder::addLayer);
  addEach("evaluators", config.evaluators(), &ModelBuilder::addEvaluator);
  addEach("input_layer_names", config.input_layer_names(), &ModelBuilder::addInput);
  addEach("output_layer_names", config.output_layer_names(), &ModelBuilder::addOutput);
  return builder.finish();
}

}  // namespace paddle
