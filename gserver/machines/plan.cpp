#include "gserver/machines/plan.h"

#include <ranges>

#include "gserver/machines/layer_names.h"
#include "proto/model_config.pb.h"

namespace paddle {
namespace {

void nameStep(Plan::Step& step, const ModelConfig& model, Profile& profile) {
  std::string names;
  std::string types;
  for (const int source : step.node.sources) {
    const LayerConfig& layer = model.layers(source);
    const char* separator = names.empty() ? "" : " + ";
    step.label += separator + describe(layer);
    names += separator + layer.name();
    types += separator + layer.type();
  }
  step.timers = &profile.timersFor(names, types);
}

void markGradients(Plan& plan) {
  std::vector<bool> awaitsUse;
  awaitsUse.reserve(plan.values.size());
  for (const Graph::Value& value : plan.values) {
    awaitsUse.push_back(value.parameter != nullptr && !value.parameter->isStatic());
  }
  plan.needsGradient = awaitsUse;
  for (const ValueId input : plan.inputs)
    plan.needsGradient[input] = plan.values[input].isTrainedElsewhere;
  for (Plan::Step& step : plan.steps) {
    for (const ValueId operand : step.node.operands) {
      step.needsBackward = step.needsBackward || plan.needsGradient[operand];
      if (awaitsUse[operand]) step.firstUses.push_back(plan.values[operand].parameter);
      awaitsUse[operand] = false;
    }
    step.needsBackward = step.needsBackward && step.node.layer->hasGradient();
    plan.needsGradient[step.node.output] = step.needsBackward && !step.node.layer->isCost();
  }
  for (size_t value = 0; value < awaitsUse.size(); ++value) {
    if (awaitsUse[value]) plan.unusedParameters.push_back(plan.values[value].parameter);
  }
}

void markLastReads(Plan& plan) {
  std::vector<bool> isNeededLater(plan.values.size());
  for (const auto& [name, value] : plan.kept) isNeededLater[value] = true;
  for (Plan::Step& step : std::views::reverse(plan.steps)) {
    const std::vector<ValueId>& operands = step.node.operands;
    step.isLastRead.resize(operands.size());
    for (size_t i = operands.size(); i-- > 0;) {
      step.isLastRead[i] = !isNeededLater[operands[i]];
      isNeededLater[operands[i]] = true;
    }
  }
}

}  // namespace

Plan::Plan(Graph graph, const ModelConfig& model, Profile& profile)
    : values(std::move(graph.values)),
      inputs(std::move(graph.inputs)),
      kept(std::move(graph.kept)) {
  for (Graph::Node& node : graph.nodes) {
    const Layouts layouts{values[node.operands.front()].layout, values[node.output].layout};
    nameStep(steps.emplace_back(Step{.node = std::move(node), .layouts = layouts}), model, profile);
  }
  markGradients(*this);
  markLastReads(*this);
}

}  // namespace paddle
