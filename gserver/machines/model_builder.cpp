#include "gserver/machines/model_builder.h"

#include <algorithm>
#include <unordered_map>

#include "gserver/evaluators/evaluator.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/network_types.h"
#include "gserver/machines/parameter_table.h"
#include "gserver/machines/shorthands.h"

namespace paddle {
namespace {

constexpr int kMostLayers = 100'000;
constexpr int kMostInputs = 10'000;
constexpr int kMostSubModels = 1'000;

}  // namespace

struct ModelBuilder::State {
  struct Entry {
    const LayerConfig* config;
    ValueShape shape;
    const SubModelConfig* owner;
    bool isInput = false;
  };

  ModelConfig model;
  SubModelConfig* current = nullptr;
  ParameterTable parameters;
  std::unordered_map<std::string, Entry> layers;
  std::unordered_map<std::string, int> unnamedCounts;  // by type

  Entry& entry(const std::string& name) {
    const auto found = layers.find(name);
    if (found == layers.end()) failOnUnknownLayer(name, model);
    return found->second;
  }

  Entry& ownEntry(const std::string& name) {
    Entry& found = entry(name);
    require(found.owner == current,
            "layer '{}' belongs to sub-model '{}', not '{}'; sub-models share only parameters",
            name, found.owner->name(), current->name());
    return found;
  }

  Inference complete(LayerConfig layer) {
    require(!layers.contains(layer.name()), "an earlier layer has the same name");
    require(model.layers_size() < kMostLayers, "a model may have {} layers at most", kMostLayers);
    require(layer.has_type(), "it has no type");
    const LayerType& type = layerTypes().get(layer.type());
    expandShorthands(layer, type,
                     current->layer_names().empty() ? "" : *current->layer_names().rbegin());
    require(layer.inputs_size() <= kMostInputs, "it has {} inputs; the limit is {}",
            layer.inputs_size(), kMostInputs);
    warnOfUnreadFields(layer, type);

    std::vector<ValueShape> inputs;
    for (const auto& input : layer.inputs())
      inputs.push_back(ownEntry(input.input_layer_name()).shape);
    Inference inferred = infer(layer, std::move(inputs));
    inferred.config.set_active_type(inferred.config.active_type());
    parameters.bind(inferred);
    return inferred;
  }

  void fillDefaultEnds(SubModelConfig& network) const {
    require(!network.layer_names().empty(), "{} has no layers",
            network.name() == kRootModel ? "the model" : "sub-model '" + network.name() + "'");
    const bool listsInputs = !network.input_layer_names().empty();
    const bool listsOutputs = !network.output_layer_names().empty();
    for (const std::string& name : network.layer_names()) {
      const auto found = layers.find(name);
      const LayerConfig& layer = *found->second.config;
      if (!listsInputs && layer.type() == "data") network.add_input_layer_names(name);
      if (!listsOutputs && isCost(layer)) network.add_output_layer_names(name);
    }
    if (network.output_layer_names().empty()) {
      network.add_output_layer_names(*network.layer_names().rbegin());
    }
  }
};

ModelBuilder::ModelBuilder() : state_(std::make_unique<State>()) {
  setModelType("nn");
  enterSubModel(kRootModel);
}

ModelBuilder::~ModelBuilder() = default;

void ModelBuilder::setModelType(const std::string& type) {
  require(type != "recurrent_nn", "the model has recurrent groups, which this version cannot run");
  networkTypes().get(type);
  state_->model.set_type(type);
}

void ModelBuilder::enterSubModel(const std::string& name) {
  auto& all = *state_->model.mutable_sub_models();
  if (const auto found = std::ranges::find(all, name, &SubModelConfig::name); found != all.end()) {
    state_->current = &*found;
    return;
  }
  require(!name.empty(), "a sub-model has no name");
  require(all.empty() || state_->model.type() != "nn",
          "sub-model '{}' is in a model of type 'nn'; expected the type 'multi_nn'", name);
  require(all.size() <= kMostSubModels, "a model may have {} sub-models at most", kMostSubModels);
  state_->current = all.Add();
  state_->current->set_name(name);
  state_->current->set_is_recurrent_layer_group(false);
}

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
  state_->layers[added.name()] = {&added, inferred.output, state_->current};
  state_->current->add_layer_names(added.name());
  return added;
}

void ModelBuilder::addEvaluator(const EvaluatorConfig& evaluator) {
  EvaluatorConfig named = evaluator;
  if (named.name().empty()) named.set_name(named.type());
  inContext(fmt::format("evaluator '{}'", named.name()), [&] {
    makeEvaluator(named);
    for (const std::string& input : named.input_layers()) state_->ownEntry(input);
  });
  *state_->model.add_evaluators() = named;
  state_->current->add_evaluator_names(named.name());
}

void ModelBuilder::addInput(const std::string& layer) {
  State::Entry& entry = state_->ownEntry(layer);
  require(layerTypes().get(entry.config->type()).role == LayerType::Role::Data,
          "{} is given as an input; expected a data layer", describe(*entry.config));
  require(!std::exchange(entry.isInput, true), "layer '{}' is given as an input twice", layer);
  state_->current->add_input_layer_names(layer);
}

void ModelBuilder::addOutput(const std::string& layer) {
  state_->current->add_output_layer_names(state_->ownEntry(layer).config->name());
}

const ValueShape& ModelBuilder::shapeOf(const std::string& layer) const {
  return state_->entry(layer).shape;
}

const ParameterConfig& ModelBuilder::parameter(const std::string& name) const {
  return state_->parameters.get(name);
}

ModelConfig ModelBuilder::finish() const {
  ModelConfig model = state_->model;
  for (const ParameterConfig& parameter : state_->parameters.all())
    *model.add_parameters() = parameter;
  SubModelConfig& root = *model.mutable_sub_models(0);
  if (model.sub_models_size() == 1) {
    state_->fillDefaultEnds(root);
  } else if (!root.layer_names().empty()) {
    fail("layer '{}' is in none of the model's sub-models", root.layer_names(0));
  }
  for (int i = 1; i < model.sub_models_size(); ++i)
    state_->fillDefaultEnds(*model.mutable_sub_models(i));
  *model.mutable_input_layer_names() = root.input_layer_names();
  *model.mutable_output_layer_names() = root.output_layer_names();
  return model;
}

}  // namespace paddle
