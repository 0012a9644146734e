#include "gserver/machines/model_builder.h"

#include <unordered_map>

#include "gserver/evaluators/evaluator.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/detection/predictions.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/model_draft.h"
#include "gserver/machines/network_types.h"
#include "gserver/machines/ports.h"
#include "gserver/machines/shorthands.h"
#include "gserver/machines/wire_groups.h"

namespace paddle {
namespace {

constexpr int kMostInputs = 10'000;

}  // namespace

struct ModelBuilder::State : ModelDraft {
  std::unordered_map<std::string, int> unnamedCounts;  // by type

  Inference complete(LayerConfig layer) {
    expectRoomFor({layer.name()});
    require(layer.has_type(), "it has no type");
    const LayerType& type = layerTypes().get(layer.type());
    wiring::checkIsNoLink(*this, layer);
    const auto& earlier = current().layer_names();
    expandShorthands(layer, type, earlier.empty() ? "" : *earlier.rbegin());
    require(layer.inputs_size() <= kMostInputs, "it has {} inputs; the limit is {}",
            layer.inputs_size(), kMostInputs);
    warnOfUnreadFields(layer, type);

    std::vector<ValueShape> inputs;
    for (const auto& input : layer.inputs()) inputs.push_back(shapeOf(input));
    noteSidesOfPredictions(
        layer, [&](const auto& name) -> auto& { return *entry(name).config; });
    Inference inferred = infer(layer, std::move(inputs));
    inferred.config.set_active_type(inferred.config.active_type());
    if (layer.has_port()) {
      require(!isInGroup(), "it has a port, but is inside group '{}'", current().name());
      checkPort(inferred.config);
    }
    parameters.bind(inferred);
    return inferred;
  }

  /// Evaluators may come after all layers, so one that reads a step's layers joins that group.
  SubModelConfig& ownerOf(const EvaluatorConfig& evaluator) {
    if (isInGroup() || evaluator.input_layers().empty()) return current();
    SubModelConfig& owner = *entry(evaluator.input_layers(0)).owner;
    return isGroup(owner) ? owner : current();
  }

  Entry& endOfNetwork(const std::string& layer) {
    require(!isInGroup(),
            "layer '{}' is given as an input or output of the network inside group '{}'", layer,
            current().name());
    return entryIn(current(), layer);
  }

  void expectNoOpenGroup() const {
    require(!isInGroup(), "the recurrent group '{}' has not ended", current().name());
  }

  void fillDefaultEnds(SubModelConfig& network) const {
    require(!network.layer_names().empty(), "{} has no layers",
            network.name() == kRootModel ? "the model" : "sub-model '" + network.name() + "'");
    const bool listsInputs = !network.input_layer_names().empty();
    const bool listsOutputs = !network.output_layer_names().empty();
    for (const std::string& name : network.layer_names()) {
      const Entry& layer = *find(name);
      const bool isFed = layer.config->type() == "data" && !layer.isGroupOutput;
      if (!listsInputs && isFed) network.add_input_layer_names(name);
      if (!listsOutputs && layer.isCost) network.add_output_layer_names(name);
    }
    if (network.output_layer_names().empty()) {
      network.add_output_layer_names(*network.layer_names().rbegin());
    }
  }
};

ModelBuilder::ModelBuilder() : state_(std::make_unique<State>()) {
  setModelType("nn");
  state_->open = {&state_->addSubModel(kRootModel)};
}

ModelBuilder::~ModelBuilder() = default;

void ModelBuilder::setModelType(const std::string& type) {
  networkTypes().get(type);
  if (type != "recurrent_nn" || state_->model.type() == "nn") state_->model.set_type(type);
}

void ModelBuilder::enterSubModel(const std::string& name) {
  state_->expectNoOpenGroup();
  SubModelConfig* network = state_->findSubModel(name);
  if (network == nullptr || isGroup(*network)) {
    const std::string& type = state_->model.type();
    require(type != "nn" && type != "recurrent_nn",
            "sub-model '{}' is in a model of type '{}'; expected the type 'multi_nn'", name, type);
    network = &state_->addSubModel(name);
  }
  state_->open = {network};
}

void ModelBuilder::setParameterDefaults(const ParameterConfig& defaults) {
  state_->parameters.setDefaults(defaults);
}

void ModelBuilder::setStorageRule(std::function<ParameterConfig(const std::string&)> rule) {
  state_->parameters.setStorageRule(std::move(rule));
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
  State::Entry& added = state_->add(std::move(inferred.config), inferred.output);
  added.moreOutputs = std::move(inferred.moreOutputs);
  added.isCost = isCost(*added.config);
  return *added.config;
}

void ModelBuilder::addEvaluator(const EvaluatorConfig& evaluator) {
  EvaluatorConfig named = evaluator;
  if (named.name().empty()) named.set_name(named.type());
  inContext(fmt::format("evaluator '{}'", named.name()), [&] {
    makeEvaluator(named);
    SubModelConfig& owner = state_->ownerOf(named);
    for (const std::string& input : named.input_layers()) state_->entryIn(owner, input);
    owner.add_evaluator_names(named.name());
  });
  *state_->model.add_evaluators() = named;
}

void ModelBuilder::beginGroup(const SubModelConfig& group) {
  wiring::beginGroup(*state_, group);
  setModelType("recurrent_nn");
}

const LayerConfig& ModelBuilder::addMemory(const MemoryConfig& memory, const LayerConfig& agent) {
  return wiring::addMemory(*state_, memory, agent);
}

void ModelBuilder::setMemoryInput(const std::string& agent, const std::string& layer) {
  wiring::setMemoryInput(*state_, agent, layer);
}

void ModelBuilder::endGroup(const SubModelConfig& group) { wiring::endGroup(*state_, group); }

void ModelBuilder::addInput(const std::string& layer) {
  State::Entry& entry = state_->endOfNetwork(layer);
  require(!entry.isGroupOutput, "layer '{}' is given as an input, but a group makes it", layer);
  require(layerTypes().get(entry.config->type()).role == LayerType::Role::Data,
          "{} is given as an input; expected a data layer", describe(*entry.config));
  require(!std::exchange(entry.isInput, true), "layer '{}' is given as an input twice", layer);
  state_->current().add_input_layer_names(layer);
}

void ModelBuilder::addOutput(const std::string& layer) {
  const LayerConfig& output = *state_->endOfNetwork(layer).config;
  require(output.type() != kGroupLayerType,
          "{} is given as an output; expected one of the group's outputs", describe(output));
  state_->current().add_output_layer_names(layer);
}

const LayerConfig& ModelBuilder::layer(const std::string& name) const {
  return *state_->entry(name).config;
}

const ValueShape& ModelBuilder::shapeOf(const std::string& layer) const {
  return state_->entry(layer).shape;
}

const ParameterConfig& ModelBuilder::parameter(const std::string& name) const {
  return state_->parameters.get(name);
}

ModelConfig ModelBuilder::finish() const {
  state_->expectNoOpenGroup();
  ModelConfig model = state_->model;
  for (const ParameterConfig& parameter : state_->parameters.all())
    *model.add_parameters() = parameter;
  SubModelConfig& root = *model.mutable_sub_models(0);
  bool hasSubNetworks = false;
  for (SubModelConfig& part : *model.mutable_sub_models()) {
    if (&part == &root || isGroup(part)) continue;
    if (!root.layer_names().empty()) {
      fail("layer '{}' is in none of the model's sub-models", root.layer_names(0));
    }
    hasSubNetworks = true;
    state_->fillDefaultEnds(part);
  }
  if (!hasSubNetworks) state_->fillDefaultEnds(root);
  *model.mutable_input_layer_names() = root.input_layer_names();
  *model.mutable_output_layer_names() = root.output_layer_names();
  checkPortNames(model);
  return model;
}

}  // namespace paddle
