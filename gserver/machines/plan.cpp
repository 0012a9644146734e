#include "gserver/machines/plan.h"

#include <algorithm>
#include <ranges>

#include "gserver/layers/weights_first.h"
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
  if (names.empty()) step.label = names = "the shared batch";
  step.timers = &profile.timersFor(names, types);
}

void planBlocks(Plan::Step& step, const Plan& plan, const ModelConfig& model, Profile& profile) {
  for (Graph& block : std::exchange(step.node.blocks, {})) {
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      Graph::Value& input = block.values[block.inputs[i]];
      input.isTrainedElsewhere =
          input.isFedBack ? step.needsBackward : plan.needsGradient[step.node.operands[i]];
    }
    step.blocks.push_back(std::make_shared<Plan>(std::move(block), model, profile));
    step.startsGradient = step.startsGradient || std::ranges::any_of(step.blocks.back()->steps,
                                                                     &Plan::Step::startsGradient);
  }
}

bool passesGradient(const Plan::Step& step, int output) {
  const auto fromBlock = [&](const auto& block) {
    return block->needsGradient[block->outputs[output]];
  };
  return step.needsBackward && !step.node.layer->isCost() &&
         (step.blocks.empty() || std::ranges::any_of(step.blocks, fromBlock));
}

void markGradients(Plan& plan, const ModelConfig& model, Profile& profile) {
  std::vector<bool> awaitsUse;
  for (const Graph::Value& value : plan.values) {
    awaitsUse.push_back(value.parameter != nullptr && !value.parameter->isStatic());
    plan.needsGradient.push_back(awaitsUse.back() || value.isTrainedElsewhere);
  }
  for (Plan::Step& step : plan.steps) {
    const Layer& layer = *step.node.layer;
    for (const ValueId operand : step.node.operands) {
      step.needsBackward = step.needsBackward || plan.needsGradient[operand];
      if (awaitsUse[operand]) step.firstUses.push_back(plan.values[operand].parameter);
      awaitsUse[operand] = false;
    }
    std::ranges::reverse(step.firstUses);  // as backward would meet them in the steps as written
    step.needsBackward = step.needsBackward && layer.hasGradient();
    step.startsGradient = layer.isCost();
    planBlocks(step, plan, model, profile);
    for (int i = 0; i < layer.outputCount(); ++i) {
      plan.needsGradient[step.node.output + i] = passesGradient(step, i);
    }
  }
  for (size_t value = 0; value < awaitsUse.size(); ++value) {
    if (awaitsUse[value]) plan.unusedParameters.push_back(plan.values[value].parameter);
  }
}

void nameValues(Plan& plan, const ModelConfig& model) {
  for (const Graph::Value& value : plan.values) {
    plan.names.push_back(value.layer < 0 ? "" : model.layers(value.layer).name());
  }
  for (const Plan::Step& step : plan.steps) {
    for (int i = 0; i < step.node.layer->outputCount(); ++i) {
      std::string& name = plan.names[step.node.output + i];
      // A step inside a layer stands for the input that it works on.
      if (name.empty()) name = plan.names[step.node.operands.front()];
    }
  }
}

void markLastReads(Plan& plan) {
  std::vector<bool> isNeededLater(plan.values.size());
  for (const auto& [name, value] : plan.kept) isNeededLater[value] = true;
  for (const ValueId value : plan.outputs) isNeededLater[value] = true;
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
      outputs(std::move(graph.outputs)),
      kept(std::move(graph.kept)),
      waitsAfterEachStep(profile.waitsAfterEachStep) {
  for (Graph::Node& node : graph.nodes) {
    const Layouts layouts{values[node.operands.front()].layout, values[node.output].layout};
    Step& step = steps.emplace_back(Step{.node = std::move(node), .layouts = layouts});
    if (!step.node.isFromLoop) {
      step.weightsFirst = dynamic_cast<const WeightsFirst*>(step.node.layer.get());
    }
    nameStep(step, model, profile);
  }
  nameValues(*this, model);
  markGradients(*this, model, profile);
  markLastReads(*this);
}

}  // namespace paddle
