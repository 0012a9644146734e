#include "gserver/machines/frame.h"

#include "gserver/layers/weights_first.h"
#include "gserver/machines/row_checks.h"
#include "math/device.h"
#include "proto/parameter_config.pb.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

using Stage = Timer LayerTimers::*;

double secondsInBlocks(const Plan::Step& step, Stage stage) {
  if (step.blocks.empty()) return 0;
  std::set<const LayerTimers*> counted;
  double seconds = 0;
  for (const auto& block : step.blocks) {
    for (const Plan::Step& inner : block->steps) {
      if (counted.insert(inner.timers).second) seconds += (inner.timers->*stage).total;
      seconds += secondsInBlocks(inner, stage);
    }
  }
  return seconds;
}

/// Runs one stage of one step with the step on the layer stack. Its timer leaves out the steps of
/// its blocks, which have their own.
template <class Action>
void runStage(Stage stage, const Plan::Step& step, bool isTimed, const Action& action) {
  const LayerScope scope(stage == &LayerTimers::forward ? "forward" : "backward",
                         step.label.c_str());
  if (!isTimed) return withLayerStackTrace(action);
  const double before = secondsInBlocks(step, stage);
  const Stopwatch stopwatch;
  withLayerStackTrace(action);
  (step.timers->*stage).add(stopwatch.seconds() - (secondsInBlocks(step, stage) - before));
}

/// The rows that such a step reads count as touched even if no gradient reaches it.
bool touchesRows(const Plan& plan, const Plan::Step& step) {
  return step.needsBackward && std::ranges::any_of(step.node.operands, [&](ValueId operand) {
           const Parameter* parameter = plan.values[operand].parameter;
           return parameter != nullptr && plan.needsGradient[operand] &&
                  parameter->config().sparse_update();
         });
}

bool readsParameterFirst(const Plan& plan, const Plan::Step& step) {
  return !step.node.operands.empty() && plan.values[step.node.operands[0]].parameter != nullptr;
}

}  // namespace

Frame::Frame(std::shared_ptr<const Plan> plan, Arguments inputs, Forward call)
    : plan_(std::move(plan)),
      expectsBackward_(call.expectsBackward || call.pass != PassType::Test),
      values_(plan_->values.size()),
      memos_(plan_->steps.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) store(plan_->inputs[i], std::move(inputs[i]));
  Carry* const carry = call.carry;
  for (size_t index = 0; index < plan_->steps.size(); ++index) {
    const Plan::Step& step = plan_->steps[index];
    call.carry = step.node.isFromLoop ? nullptr : carry;
    runStage(&LayerTimers::forward, step, call.isTimed, [&] { forwardStep(index, call); });
    ValueId output = step.node.output;
    store(output, std::exchange(call.output, {}));
    for (Argument& more : call.moreOutputs) store(++output, std::move(more));
    call.moreOutputs.clear();
    call.operands.clear();
    call.statistics.clear();
  }
}

void Frame::store(ValueId value, Argument argument) {
  const bool isParameter = plan_->values[value].parameter != nullptr;
  if (expectsBackward_ && plan_->needsGradient[value] && !isParameter) {
    Device& device = argument.isEmpty() ? cpu() : argument.device();
    gradientPlaces_.push_back({value, &device, argument.value.shape()});
  }
  values_[value] = std::move(argument);
}

void Frame::forwardStep(size_t index, Forward& call) {
  const Plan::Step& step = plan_->steps[index];
  const Graph::Node& node = step.node;
  // A value that dies here is moved into the call, which may then find itself its only owner.
  for (size_t i = 0; i < node.operands.size(); ++i) {
    Argument& value = values_[node.operands[i]];
    if (const Parameter* parameter = plan_->values[node.operands[i]].parameter) {
      call.operands.push_back({value.value ? value.value : parameter->value()});
    } else {
      call.operands.push_back(step.isLastRead[i] ? std::exchange(value, {}) : value);
    }
  }
  if (node.layer->worksRowByRow()) checkRows(*plan_, node, call.operands);
  call.layouts = step.layouts;
  call.blocks = step.blocks;
  call.expectsBackward = step.needsBackward && expectsBackward_;
  if (plan_->waitsAfterEachStep) {
    stepDevices_.push_back(call.operands.front().isEmpty() ? &cpu() : &call.device());
  }

  std::any memo = node.layer->runForward(call);
  waitForStep(index);
  for (const auto& [operand, value] : call.statistics) {
    statistics_.emplace_back(plan_->values[node.operands[operand]].parameter, value);
  }
  if (call.expectsBackward) memos_[index] = std::move(memo);
}

void Frame::waitForStep(size_t index) const {
  if (!stepDevices_.empty()) stepDevices_[index]->wait();
}

const Argument& Frame::output(const std::string& keptLayer) const {
  return values_[plan_->kept.at(keptLayer)];
}

Arguments Frame::takeOutputs() {
  Arguments outputs;
  outputs.reserve(plan_->outputs.size());
  for (const ValueId value : plan_->outputs) outputs.push_back(values_[value]);
  values_ = Arguments();
  return outputs;
}

void Frame::commitStatistics() {
  for (const auto& [parameter, value] : statistics_) {
    const Tensor* storage = &parameter->value();
    for (const ValueId input : plan_->inputs) {
      const Tensor& given = values_[input].value;
      if (given && plan_->values[input].parameter == parameter) storage = &given;
    }
    storage->copyFrom(value);
  }
  statistics_.clear();
}

void Frame::prepareGradients() {
  if (!gradients_.empty()) return;
  gradients_.resize(plan_->values.size());
  for (size_t value = 0; value < gradients_.size(); ++value) {
    Parameter* parameter = plan_->values[value].parameter;
    if (parameter != nullptr && plan_->needsGradient[value]) {
      gradients_[value] = &parameter->gradient();
    }
  }
  ownGradients_.reserve(gradientPlaces_.size());
  for (const auto& [value, device, shape] : gradientPlaces_) {
    gradients_[value] = &ownGradients_.emplace_back(*device, shape);
  }
}

void Frame::sendGradient(size_t input, Gradient& sum) {
  prepareGradients();
  gradients_[plan_->inputs[input]] = &sum;
}

void Frame::addGradient(const std::string& keptLayer, const Tensor& gradient) {
  prepareGradients();
  if (Gradient* sum = gradients_[plan_->kept.at(keptLayer)]) {
    sum->add(gradient.to(output(keptLayer).device()));
  }
}

void Frame::addGradient(size_t blockOutput, Tensor gradient) {
  prepareGradients();
  Gradient* sum = gradients_[plan_->outputs[blockOutput]];
  if (sum == nullptr) return;
  if (!sum->hasMemory() && !sum->hasContributions() && gradient.isSoleOwner()) {
    *sum = Gradient(std::move(gradient), Write::Add);
  } else {
    sum->add(gradient);
  }
}

void Frame::backward(Backward call, const Update& update) {
  prepareGradients();
  const auto finish = [&](const std::vector<Parameter*>& parameters) {
    if (!update) return;
    for (Parameter* parameter : parameters) update(*parameter);
  };
  finish(plan_->unusedParameters);
  for (size_t index = plan_->steps.size(); index-- > 0;) {
    const Plan::Step& step = plan_->steps[index];
    bool isFinished = false;
    const auto finishWeights = [&] {
      if (!std::exchange(isFinished, true)) finish(step.firstUses);
    };
    const bool passesZeros = !hasGradientToPass(step) && touchesRows(*plan_, step);
    // A block needs none: its own steps do the same.
    if (passesZeros && step.blocks.empty()) gradients_[step.node.output]->sum();
    if (passesZeros || hasGradientToPass(step)) {
      runStage(&LayerTimers::backward, step, call.isTimed,
               [&] { backwardStep(index, call, std::cref(finishWeights)); });
    }
    memos_[index].reset();
    // A product that waits reads the step's input, which an update or the caller may change.
    if (readsParameterFirst(*plan_, step)) settleGradients(step);
    finishWeights();
    settleGradients(step);
  }
}

void Frame::settleGradients(const Plan::Step& step) {
  for (const ValueId operand : step.node.operands) {
    if (gradients_[operand] != nullptr) gradients_[operand]->settle();
  }
}

bool Frame::hasGradientToPass(const Plan::Step& step) const {
  if (!step.needsBackward) return false;
  const std::span outputs(&gradients_[step.node.output], step.node.layer->outputCount());
  return step.startsGradient || std::ranges::any_of(outputs, [](const Gradient* gradient) {
           return gradient != nullptr && gradient->hasContributions();
         });
}

Tensor Frame::takeInputGradient(size_t input) {
  Gradient* gradient = gradients_[plan_->inputs[input]];
  return gradient != nullptr && gradient->hasContributions() ? gradient->take() : Tensor();
}

void Frame::backwardStep(size_t index, Backward& call, const std::function<void()>& finishWeights) {
  const Plan::Step& step = plan_->steps[index];
  const Graph::Node& node = step.node;
  call.layouts = step.layouts;
  call.blocks = step.blocks;
  call.gradients.clear();
  for (const ValueId operand : node.operands) call.gradients.push_back(gradients_[operand]);
  const auto takeGradient = [&](ValueId value) {
    Gradient* gradient = gradients_[value];
    return gradient != nullptr && gradient->hasContributions() ? gradient->take() : Tensor();
  };
  call.outputGradient = takeGradient(node.output);
  for (int i = 1; i < node.layer->outputCount(); ++i) {
    call.moreOutputGradients.push_back(takeGradient(node.output + i));
  }
  if (step.weightsFirst != nullptr) {
    step.weightsFirst->runBackwardAround(finishWeights, memos_[index], call);
  } else {
    node.layer->runBackward(memos_[index], call);
  }
  waitForStep(index);
  call.outputGradient = {};
  call.moreOutputGradients.clear();
}

}  // namespace paddle
