#include "gserver/machines/graph.h"

#include <unordered_set>

#include "gserver/control/nesting.h"
#include "gserver/layers/adapters.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/finishing.h"
#include "gserver/machines/graph_builder.h"
#include "gserver/machines/layer_names.h"

namespace paddle {

ValueId Graph::addNode(LayerPtr layer, std::vector<ValueId> operands, std::vector<int> sources,
                       std::vector<Graph> blocks) {
  const auto output = static_cast<ValueId>(values.size());
  values.resize(values.size() + layer->outputCount());
  nodes.push_back(
      {std::move(layer), std::move(operands), output, std::move(sources), std::move(blocks)});
  return output;
}

ModelIndex::ModelIndex(const ModelConfig& config, const ParameterList& parameterList,
                       const std::set<std::string>& keptLayers)
    : config(config), keptLayers(keptLayers) {
  for (int i = 0; i < config.layers_size(); ++i) positions[config.layers(i).name()] = i;
  for (const auto& parameter : parameterList) parameters[parameter->name()] = parameter.get();
  for (const SubModelConfig& subModel : config.sub_models()) {
    if (subModel.is_recurrent_layer_group()) groups[subModel.name()] = &subModel;
  }
}

const LayerConfig& ModelIndex::layer(const std::string& name) const {
  return config.layers(positions.at(name));
}

void GraphBuilder::lower(const std::string& layer) {
  if (outputs_.contains(layer)) return;
  current_ = model_.positions.at(layer);
  inContext(describe(this->layer()), [&] { lowerLayer(); });
}

void GraphBuilder::define(const std::string& layer, const Output& output) {
  outputs_[layer] = output;
  Graph::Value& value = graph_.values[output.value];
  value.isPlain = output.shape.sequenceLevels == 0;
  if (value.layer < 0) value.layer = model_.positions.at(layer);
  if (model_.keptLayers.contains(layer)) keptNames_.push_back(layer);
}

void GraphBuilder::keep(const std::string& name, const Output& output) {
  outputs_[name] = output;
  keptNames_.push_back(name);
}

const GraphBuilder::Output& GraphBuilder::outputOf(const std::string& layer) const {
  const auto found = outputs_.find(layer);
  if (found == outputs_.end()) failOnUnfedLayer(model_.layer(layer));
  return found->second;
}

ValueId GraphBuilder::valueOf(Parameter& parameter) {
  const auto [entry, isNew] = parameters_.try_emplace(&parameter);
  if (isNew) entry->second = graph_.addValue({.parameter = &parameter});
  return entry->second;
}

ValueId GraphBuilder::weight(int index) {
  return valueOf(*model_.parameters.at(layer().inputs(index).input_parameter_name()));
}

std::optional<ValueId> GraphBuilder::bias() {
  if (!layer().has_bias_parameter_name() || !layerTypes().get(layer().type()).addsOwnBias) {
    return std::nullopt;
  }
  return valueOf(*model_.parameters.at(layer().bias_parameter_name()));
}

const Parameter& GraphBuilder::parameter(int index) {
  return *model_.parameters.at(layer().inputs(index).input_parameter_name());
}

void GraphBuilder::nameOutput(const std::string& argument, ValueId value) {
  namedOutputs_[argument] = value;
}

ValueId GraphBuilder::add(LayerPtr step, std::vector<ValueId> operands) {
  return graph_.addNode(std::move(step), std::move(operands), {current_});
}

const LayerConfig& GraphBuilder::layer() const { return model_.config.layers(current_); }

const GraphBuilder::Output& GraphBuilder::outputFor(int input) const {
  const LayerInputConfig& config = layer().inputs(input);
  const Output& own = outputOf(config.input_layer_name());
  if (config.input_layer_argument().empty()) return own;
  const auto named =
      outputs_.find(outputName(config.input_layer_name(), config.input_layer_argument()));
  require(named != outputs_.end(), "input '{}' has no output called '{}'",
          config.input_layer_name(), config.input_layer_argument());
  return named->second;
}

void GraphBuilder::lowerLayer() {
  const std::string& name = layer().name();
  if (const auto group = model_.groups.find(name); group != model_.groups.end()) {
    return lowerGroup(*group->second, *this);
  }
  const LayerType& type = layerTypes().get(layer().type());
  if (type.role == LayerType::Role::Data) return;
  std::vector<ValueShape> inputs;
  inputs.reserve(layer().inputs_size());
  for (int i = 0; i < layer().inputs_size(); ++i) inputs.push_back(outputFor(i).shape);
  const Inference inferred = infer(layer(), std::move(inputs));

  inputs_.clear();
  for (int i = 0; i < inferred.inputCount(); ++i) inputs_.push_back(adapted(inferred, i));
  ValueId value = type.lower != nullptr ? type.lower(inferred, *this) : graph_.addValue({});
  if (layer().has_bias_parameter_name() && !type.addsOwnBias) {
    value = add(std::make_shared<Elementwise>(ElementwiseRule::bias(inferred.bias->size)),
                {value, valueOf(*model_.parameters.at(layer().bias_parameter_name()))});
  }
  if (inferred.output.kind == ValueShape::Kind::Dense) {
    value = addGradientPrinter(model_.config, name, value, *this);
  }
  if (type.hasActivation) {
    value = addFinishingSteps(layer(), value, *this, inferred.output.sequenceLevels > 0);
  }
  define(name, {value, inferred.output});

  for (const auto& [argument, named] : std::exchange(namedOutputs_, {})) {
    outputs_[outputName(name, argument)] = {named, inferred.moreOutputs.at(argument)};
    if (model_.keptLayers.contains(name)) keptNames_.push_back(outputName(name, argument));
  }
}

ValueId GraphBuilder::adapted(const Inference& inferred, int input) {
  auto [value, shape] = outputFor(input);
  const Inference::Tolerance accepts = inferred.accepts[input];
  if (shape.widthVaries && !accepts.anyWidth) {
    value = add(makeWidthCheck(inferred.inputName(input), shape.size), {value});
  }
  if (shape.kind == ValueShape::Kind::Sparse && !accepts.sparse) {
    value = add(makeDensifier(), {value});
  }
  return value;
}

Graph buildGraph(const ModelConfig& model, const ParameterList& parameters,
                 const std::vector<GraphInput>& inputs, const std::set<std::string>& keptLayers) {
  const ModelIndex index(model, parameters, keptLayers);
  GraphBuilder builder(index);
  Graph& graph = builder.graph();
  for (const auto& parameter : parameters) builder.valueOf(*parameter);
  for (const GraphInput& input : inputs) {
    graph.inputs.push_back(graph.addValue({.isTrainedElsewhere = input.isTrainedElsewhere}));
    ValueShape shape = infer(index.layer(*input.layer), {}).output;
    shape.kind = input.kind;
    shape.sequenceLevels = input.sequenceLevels;
    builder.define(*input.layer, {graph.inputs.back(), shape});
  }

  std::unordered_set<std::string> inGroups;
  for (const auto& [name, group] : index.groups) {
    inGroups.insert(group->layer_names().begin(), group->layer_names().end());
  }
  for (const LayerConfig& layer : model.layers()) {
    if (!inGroups.contains(layer.name())) builder.lower(layer.name());
  }
  for (const std::string& name : keptLayers) graph.kept[name] = builder.outputOf(name).value;
  for (const std::string& name : builder.keptNames())
    graph.kept[name] = builder.outputOf(name).value;
  nestControlFlow(graph, model);
  return std::move(graph);
}

}  // namespace paddle
