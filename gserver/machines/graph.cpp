#include "gserver/machines/graph.h"

#include <algorithm>
#include <unordered_map>

#include "gserver/layers/adapters.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/finishing.h"
#include "gserver/machines/layer_names.h"

namespace paddle {
namespace {

class GraphBuilder final : public Lowering {
 public:
  GraphBuilder(const ModelConfig& model, const ParameterList& parameters,
               const std::vector<GraphInput>& inputs)
      : model_(model) {
    for (const auto& parameter : parameters) {
      parameters_[parameter->name()] = graph_.addValue({.parameter = parameter.get()});
    }
    for (const GraphInput& input : inputs) {
      graph_.inputs.push_back(graph_.addValue({.isTrainedElsewhere = input.isTrainedElsewhere}));
      fed_[*input.layer] = {graph_.inputs.back(), input};
    }
  }

  Graph build(const std::set<std::string>& keptLayers) {
    for (current_ = 0; current_ < model_.layers_size(); ++current_) {
      inContext(describe(layer()), [&] { lowerLayer(); });
    }
    for (const std::string& name : keptLayers) graph_.kept[name] = outputOf(name).value;
    return std::move(graph_);
  }

  ValueId input(int index) override { return inputs_[index]; }

  std::optional<ValueId> bias() override {
    if (!layer().has_bias_parameter_name() || !type().addsOwnBias) return std::nullopt;
    return parameters_.at(layer().bias_parameter_name());
  }

  ValueId weight(int index) override {
    return parameters_.at(layer().inputs(index).input_parameter_name());
  }

  ValueId add(LayerPtr step, std::vector<ValueId> operands) override {
    return graph_.addNode(std::move(step), std::move(operands), {current_});
  }

  const Parameter& parameter(int index) override { return *graph_.values[weight(index)].parameter; }

  void nameOutput(const std::string& argument, ValueId value) override {
    namedOutputs_[{layer().name(), argument}] = value;
  }

 private:
  struct Output {
    ValueId value;
    ValueShape shape;
  };

  const LayerConfig& layer() const { return model_.layers(current_); }

  const LayerType& type() const { return layerTypes().get(layer().type()); }

  const Output& outputOf(const std::string& name) const {
    const auto found = outputs_.find(name);
    if (found == outputs_.end())
      failOnUnfedLayer(*std::ranges::find(model_.layers(), name, &LayerConfig::name));
    return found->second;
  }

  void lowerLayer() {
    std::vector<ValueShape> inputs;
    for (const auto& input : layer().inputs()) {
      inputs.push_back(outputOf(input.input_layer_name()).shape);
    }
    const Inference inferred = infer(layer(), std::move(inputs));
    if (type().role == LayerType::Role::Data) return feed(inferred.output);

    inputs_.clear();
    for (int i = 0; i < inferred.inputCount(); ++i) inputs_.push_back(adapted(inferred, i));
    ValueId value = type().lower != nullptr ? type().lower(inferred, *this) : graph_.addValue({});
    if (layer().has_bias_parameter_name() && !type().addsOwnBias) {
      value = add(std::make_shared<Elementwise>(ElementwiseRule::bias(inferred.bias->size)),
                  {value, parameters_.at(layer().bias_parameter_name())});
    }
    if (inferred.output.kind == ValueShape::Kind::Dense) {
      value = addGradientPrinter(model_, layer().name(), value, *this);
    }
    if (type().hasActivation) value = addFinishingSteps(layer(), value, *this);
    outputs_[layer().name()] = {value, inferred.output};
  }

  ValueId adapted(const Inference& inferred, int input) {
    const std::string& name = inferred.inputName(input);
    auto [value, shape] = outputOf(name);
    const Inference::Tolerance accepts = inferred.accepts[input];
    if (shape.widthVaries && !accepts.anyWidth)
      value = add(makeWidthCheck(name, shape.size), {value});
    if (shape.kind == ValueShape::Kind::Sparse && !accepts.sparse)
      value = add(makeDensifier(), {value});
    return value;
  }

  void feed(ValueShape shape) {
    const auto found = fed_.find(layer().name());
    if (found == fed_.end()) return;
    const auto& [value, data] = found->second;
    graph_.values[value].layer = current_;
    shape.kind = data.kind;
    shape.sequenceLevels = data.sequenceLevels;
    outputs_[layer().name()] = {value, shape};
  }

  const ModelConfig& model_;
  Graph graph_;
  int current_ = 0;
  std::vector<ValueId> inputs_;  // of the current layer
  std::unordered_map<std::string, ValueId> parameters_;
  std::unordered_map<std::string, std::pair<ValueId, GraphInput>> fed_;
  std::unordered_map<std::string, Output> outputs_;
  std::map<std::pair<std::string, std::string>, ValueId> namedOutputs_;
};

}  // namespace

ValueId Graph::addNode(LayerPtr layer, std::vector<ValueId> operands, std::vector<int> sources,
                       std::vector<Graph> blocks) {
  const auto output = static_cast<ValueId>(values.size());
  values.resize(values.size() + layer->outputCount());
  nodes.push_back(
      {std::move(layer), std::move(operands), output, std::move(sources), std::move(blocks)});
  return output;
}

Graph buildGraph(const ModelConfig& model, const ParameterList& parameters,
                 const std::vector<GraphInput>& inputs, const std::set<std::string>& keptLayers) {
  return GraphBuilder(model, parameters, inputs).build(keptLayers);
}

}  // namespace paddle
