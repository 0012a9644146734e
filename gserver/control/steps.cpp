#include "gserver/control/steps.h"

#include <glog/logging.h>

#include <cmath>
#include <limits>
#include <map>

#include "gserver/machines/frame.h"
#include "gserver/machines/loop_products.h"
#include "math/dry_device.h"
#include "math/row_moves.h"
#include "utils/layer_stack.h"

namespace paddle {
namespace {

/// The dry device has no values. On it a condition holds, and a loop that they steer runs once.
bool isDry(const Tensor& tensor) { return &tensor.device() == &dryDevice(); }

double numberIn(const Tensor& tensor, std::string_view what) {
  require(tensor.size() == 1, "{} has {} values; expected one for the whole batch", what,
          tensor.size());
  if (isDry(tensor)) return 1;
  return tensor.type() == DType::Int64 ? static_cast<double>(tensor.toVector<int64_t>().front())
                                       : tensor.toVector<float>().front();
}

bool holds(const Tensor& condition) { return numberIn(condition, "the condition") != 0; }

void setOutputs(Arguments outputs, Forward& call) {
  call.output = std::move(outputs.front());
  call.moreOutputs.assign(std::make_move_iterator(outputs.begin() + 1),
                          std::make_move_iterator(outputs.end()));
}

std::vector<Tensor> takeOutputGradients(Backward& call) {
  std::vector<Tensor> all = std::exchange(call.moreOutputGradients, {});
  all.insert(all.begin(), std::exchange(call.outputGradient, {}));
  return all;
}

/// The running statistics that a block's steps returned, by the operands that they belong to.
std::vector<std::pair<int, Tensor>> takeStatistics(Frame& frame, const Plan& block) {
  std::vector<std::pair<int, Tensor>> all;
  for (auto& [parameter, values] : frame.takeStatistics()) {
    const auto input = std::ranges::find(
        block.inputs, parameter, [&](ValueId value) { return block.values[value].parameter; });
    all.emplace_back(input - block.inputs.begin(), std::move(values));
  }
  return all;
}

/// What a block reads from outside adds its gradient straight to the sums there.
void sendGradientsFrom(int first, const Backward& call, Frame& frame) {
  for (int i = first; i < std::ssize(call.gradients); ++i) {
    if (call.wants(i)) frame.sendGradient(i, *call.gradients[i]);
  }
}

/// An outer loop's, which already has the weights packed; else the loop's own.
WeightProducts* productsFor(WeightProducts* given, LoopProducts& own) {
  return given == &WeightProducts::immediate() ? &own : given;
}

}  // namespace

std::any Branch::runForward(Forward& call) const {
  const auto& block = call.blocks[holds(call[0]) ? 0 : 1];
  auto frame = std::make_shared<Frame>(block, std::move(call.operands),
                                       Forward{.pass = call.pass,
                                               .expectsBackward = call.expectsBackward,
                                               .random = call.random,
                                               .products = call.products,
                                               .carry = call.carry,
                                               .stepRows = call.stepRows,
                                               .isTimed = call.isTimed});
  call.statistics = takeStatistics(*frame, *block);
  setOutputs(frame->takeOutputs(), call);
  return frame;
}

void Branch::runBackward(const std::any& memo, Backward& call) const {
  Frame& frame = *std::any_cast<const std::shared_ptr<Frame>&>(memo);
  sendGradientsFrom(1, call, frame);
  for (size_t output = 0; Tensor & gradient : takeOutputGradients(call)) {
    if (gradient) frame.addGradient(output, std::move(gradient));
    ++output;
  }
  frame.backward(
      {.logClipping = call.logClipping, .products = call.products, .isTimed = call.isTimed});
}

void LoopInput::forward(Forward& /*call*/) const { LOG(FATAL) << "a loop was left flat"; }

int64_t While::mostSteps(const Forward& call) const {
  if (wiring_.hasCondition && !holds(call[wiring_.ownOperands() - 1])) return 0;
  int64_t most = wiring_.fixedCount.value_or(std::numeric_limits<int64_t>::max());
  if (wiring_.hasCount) {
    const double count = numberIn(call[wiring_.loopInputs()], "the count");
    require(count == std::trunc(count), "the count is {}; expected a whole number", count);
    most = std::min(most, static_cast<int64_t>(std::clamp<double>(count, 0, 0x1p62)));
  }
  require(wiring_.hasGoesOn || most <= kMostLoopSteps, "it is to run {} steps; the limit is {}",
          most, kMostLoopSteps);
  return wiring_.hasGoesOn && isDry(call[0]) ? std::min<int64_t>(most, 1) : most;
}

std::any While::runForward(Forward& call) const {
  const auto& block = call.blocks.front();
  const int states = wiring_.states;
  Device& device = call.device();
  const int64_t most = mostSteps(call);
  const Random stream = call.random.fork(wiring_.label);
  LoopProducts products;
  auto frames = std::make_shared<std::vector<Frame>>();
  std::vector<std::vector<Tensor>> stacks(wiring_.emptyStacks.size());
  std::map<int, Tensor> statistics;

  // The operands are the inputs of the next step.
  Arguments& inputs = call.operands;
  bool goesOn = true;
  for (int64_t step = 0; step < most && goesOn; ++step) {
    require(step < kMostLoopSteps, "its condition still holds after {} steps, which is the limit",
            kMostLoopSteps);
    const LayerScope scope("forward", wiring_.label.c_str(), step);
    if (wiring_.hasIndex) inputs[states].value = rowNumbersOn(device, step, step + 1);
    Frame frame(block, inputs,
                {.pass = call.pass,
                 .expectsBackward = call.expectsBackward,
                 .random = stream.fork(step),
                 .products = productsFor(call.products, products),
                 .isTimed = call.isTimed});
    for (const auto& [operand, values] : takeStatistics(frame, *block)) {
      statistics[operand] = inputs[operand].value = values.reshaped(call[operand].shape());
    }
    Arguments outputs = frame.takeOutputs();
    std::move(outputs.begin(), outputs.begin() + states, inputs.begin());
    for (size_t i = 0; i < stacks.size(); ++i) {
      const Tensor& part = stacks[i].emplace_back(outputs[states + i].value);
      require(part.shape() == stacks[i].front().shape(),
              "step {} has {} values to stack, but the first had {}", step, part.size(),
              stacks[i].front().size());
    }
    if (wiring_.hasGoesOn) goesOn = holds(outputs.back().value);
    if (call.expectsBackward) frames->push_back(std::move(frame));
  }

  Arguments outputs(inputs.begin(), inputs.begin() + states);
  for (size_t i = 0; i < stacks.size(); ++i) {
    const auto& [shape, type] = wiring_.emptyStacks[i];
    outputs.push_back(
        {stacks[i].empty() ? Tensor::empty(device, shape, type) : stackRows(stacks[i])});
  }
  call.statistics.assign(statistics.begin(), statistics.end());
  setOutputs(std::move(outputs), call);
  return frames;
}

void While::runBackward(const std::any& memo, Backward& call) const {
  std::vector<Frame>& frames = *std::any_cast<const std::shared_ptr<std::vector<Frame>>&>(memo);
  const int64_t steps = std::ssize(frames);
  LoopProducts products;
  // Those of the states go back one step at a time.
  std::vector<Tensor> gradients = takeOutputGradients(call);
  for (int64_t step = steps - 1; step >= 0; --step, frames.pop_back()) {
    const LayerScope scope("backward", wiring_.label.c_str(), step);
    Frame& frame = frames.back();
    sendGradientsFrom(wiring_.ownOperands(), call, frame);
    for (int i = 0; i < outputCount(); ++i) {
      if (!gradients[i]) continue;
      const int64_t rows = gradients[i].rows() / steps;
      frame.addGradient(i, i < wiring_.states
                               ? std::move(gradients[i])
                               : gradients[i].rowRange(step * rows, (step + 1) * rows));
    }
    frame.backward({.logClipping = call.logClipping,
                    .products = productsFor(call.products, products),
                    .isTimed = call.isTimed});
    for (int i = 0; i < wiring_.states; ++i) gradients[i] = frame.takeInputGradient(i);
  }
  products.finish();
  for (int i = 0; i < wiring_.states; ++i) {
    if (gradients[i] && call.wants(i)) call.gradients[i]->add(gradients[i]);
  }
}

}  // namespace paddle
