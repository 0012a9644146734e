#include "gserver/eager/prepared.h"

#include "gserver/eager/open_costs.h"
#include "gserver/machines/layer_names.h"
#include "gserver/passes/passes.h"
#include "utils/error.h"

namespace paddle::eager {

Prepared::Prepared(ModelConfig model, const ParameterList& parameters,
                   std::vector<std::string> outputs, const std::vector<Operand>& operands)
    : config(std::move(model)), outputs(std::move(outputs)), keys(config, parameters) {
  for (const auto& parameter : parameters) {
    (parameter->growingTable() != nullptr ? growingTables : weights).push_back(parameter);
  }
  const size_t inputCount = config.input_layer_names_size();
  require(operands.size() == inputCount + weights.size(),
          "it is given {} tensors; expected {} for its inputs, and then {} for its weights",
          operands.size(), inputCount, weights.size());

  std::vector<GraphInput> inputs;
  for (const std::string& name : config.input_layer_names()) {
    const auto [kind, levels, wantsGradient] = operands[inputs.size()];
    inputs.push_back({&name, kind, levels, wantsGradient});
    inputLayers.push_back(&layer(name));
  }
  std::set<std::string> kept;
  for (const std::string& output : this->outputs) {
    kept.insert(outputLayers.emplace_back(&layer(layerOfOutput(config, output)))->name());
  }
  Graph graph = buildGraph(config, parameters, inputs, kept);
  for (const std::string& output : this->outputs) {
    require(graph.kept.contains(output), "there is no output '{}'", output);
    graph.outputs.push_back(graph.kept.at(output));
  }
  graph.kept.clear();
  optimize(graph, cpu());
  openCosts(graph);

  std::unordered_map<const Parameter*, ValueId> values;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) values[graph.values[id].parameter] = id;
  for (const auto& weight : weights) {
    const ValueId value = values.at(weight.get());
    graph.values[value].isTrainedElsewhere = operands[graph.inputs.size()].wantsGradient;
    graph.inputs.push_back(value);
  }
  for (const auto& table : growingTables) graph.inputs.push_back(values.at(table.get()));
  plan = std::make_shared<Plan>(std::move(graph), config, profile);
}

const LayerConfig& Prepared::layer(const std::string& name) const {
  return findLayer(config, name);
}

std::shared_ptr<Parameter> placeholderFor(ParameterConfig config) {
  if (!config.has_growth()) {
    config.set_is_static(true);
    config.clear_sparse_update();
  }
  return std::make_shared<Parameter>(config);
}

std::string layerOfOutput(const ModelConfig& model, const std::string& output) {
  return hasLayer(model, output) ? output : output.substr(0, output.rfind(':'));
}

}  // namespace paddle::eager
