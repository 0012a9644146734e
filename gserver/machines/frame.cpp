#include "gserver/machines/frame.h"

#include "gserver/layers/weights_first.h"
#include "utils/error.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

/// Runs one stage of one step under its timer, with the step on the layer stack.
template <class Action>
void runStage(const char* stage, const Plan::Step& step, Timer& timer, const Action& action) {
  const LayerScope scope(stage, step.label.c_str());
  const Stopwatch stopwatch;
  try {
    action();
  } catch (const std::exception& error) {
    fail("{}\n{}", error.what(), layerStackTrace());
  }
  timer.add(stopwatch.seconds());
}

void checkRows(const Plan& plan, const Graph::Node& node, const Forward& call) {
  const int64_t first = call.operands.front().rows();
  for (int i = 1; node.layer->worksRowByRow() && i < std::ssize(node.operands); ++i) {
    const int64_t rows = call.operands[i].rows();
    require(plan.values[node.operands[i]].parameter != nullptr || rows == first,
            "one input has {} rows and another {}; expected as many in each", first, rows);
  }
}

}  // namespace

Frame::Frame(std::shared_ptr<const Plan> plan, const Arguments& inputs, PassType pass,
             const Random& random, const Observer& observer)
    : plan_(std::move(plan)),
      values_(plan_->values.size()),
      gradients_(plan_->values.size()),
      memos_(plan_->steps.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId value = plan_->inputs[i];
    values_[value] = inputs[i];
    if (plan_->needsGradient[value])
      gradients_[value] = Gradient(inputs[i].device(), inputs[i].value.shape());
  }
  Forward call{.pass = pass, .random = random};
  for (size_t index = 0; index < plan_->steps.size(); ++index) {
    const Plan::Step& step = plan_->steps[index];
    runStage("forward", step, step.timers->forward, [&] { forwardStep(index, call); });
    if (observer) observer(step, call);
    values_[step.node.output] = std::exchange(call.output, {});
    call.operands.clear();
    call.statistics.clear();
  }
}

void Frame::forwardStep(size_t index, Forward& call) {
  const Plan::Step& step = plan_->steps[index];
  const Graph::Node& node = step.node;
  // A value that dies here is moved into the call, which may then find itself its only owner.
  for (size_t i = 0; i < node.operands.size(); ++i) {
    Argument& value = values_[node.operands[i]];
    if (const Parameter* parameter = plan_->values[node.operands[i]].parameter) {
      call.operands.push_back({parameter->value()});
    } else {
      call.operands.push_back(step.isLastRead[i] ? std::exchange(value, {}) : value);
    }
  }
  checkRows(*plan_, node, call);
  call.layouts = step.layouts;
  call.expectsBackward = step.needsBackward && call.pass != PassType::Test;

  std::any memo = node.layer->runForward(call);
  for (const auto& [operand, value] : call.statistics) {
    statistics_.emplace_back(plan_->values[node.operands[operand]].parameter, value);
  }
  if (!call.expectsBackward) return;
  memos_[index] = std::move(memo);
  gradients_[node.output] = Gradient(call.device(), call.output.value.shape());
}

const Argument& Frame::output(const std::string& keptLayer) const {
  return values_[plan_->kept.at(keptLayer)];
}

void Frame::commitStatistics() {
  for (const auto& [parameter, value] : statistics_) parameter->value().copyFrom(value);
  statistics_.clear();
}

void Frame::addGradient(const std::string& keptLayer, const Tensor& gradient) {
  const ValueId value = plan_->kept.at(keptLayer);
  if (plan_->needsGradient[value]) gradients_[value].add(gradient);
}

void Frame::backward(const std::function<void(Parameter&)>& update, bool logClipping) {
  const auto finish = [&](const std::vector<Parameter*>& parameters) {
    if (!update) return;
    for (Parameter* parameter : parameters) update(*parameter);
  };
  finish(plan_->unusedParameters);
  Backward call{.logClipping = logClipping};
  for (size_t index = plan_->steps.size(); index-- > 0;) {
    const Plan::Step& step = plan_->steps[index];
    bool isFinished = false;
    const auto finishWeights = [&] {
      if (!std::exchange(isFinished, true)) finish(step.firstUses);
    };
    if (step.needsBackward &&
        (step.node.layer->isCost() || gradients_[step.node.output].hasContributions())) {
      runStage("backward", step, step.timers->backward,
               [&] { backwardStep(index, call, std::cref(finishWeights)); });
    }
    memos_[index].reset();
    finishWeights();
  }
}

Tensor Frame::takeInputGradient(size_t input) {
  Gradient& gradient = gradients_[plan_->inputs[input]];
  return gradient.hasContributions() ? gradient.take() : Tensor();
}

void Frame::backwardStep(size_t index, Backward& call, const std::function<void()>& finishWeights) {
  const Plan::Step& step = plan_->steps[index];
  const Graph::Node& node = step.node;
  call.layouts = step.layouts;
  call.gradients.clear();
  for (const ValueId operand : node.operands) {
    Parameter* parameter = plan_->values[operand].parameter;
    Gradient* gradient = parameter != nullptr ? &parameter->gradient() : &gradients_[operand];
    call.gradients.push_back(plan_->needsGradient[operand] ? gradient : nullptr);
  }
  if (!node.layer->isCost()) call.outputGradient = gradients_[node.output].take();
  if (const auto* halves = dynamic_cast<const WeightsFirst*>(node.layer.get())) {
    halves->runBackwardAround(finishWeights, memos_[index], call);
  } else {
    node.layer->runBackward(memos_[index], call);
  }
  call.outputGradient = {};
}

}  // namespace paddle
