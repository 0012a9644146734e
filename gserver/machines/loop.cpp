#include "gserver/machines/loop.h"

#include <algorithm>

#include "gserver/machines/loop_lane.h"
#include "math/lanes.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using Feed = StepWiring::Feed;

// Each lane reads all the weights at every step, and has their gradients to itself. Past this size
// it is better that the threads share out each product.
constexpr int64_t kMostWeightsForLanes = 1 << 21;
constexpr int64_t kFewestSamplesForLane = 4;

struct LoopMemo {
  /// How an output was put in input order.
  struct Reordering {
    Tensor rows;
    std::vector<int64_t> laneStarts = {0};
  };

  std::vector<LoopLane> lanes;
  std::vector<Reordering> outputs;
  std::vector<Shape> operandShapes;
  Device* device;
};

/// Deals the samples out, longest first, each to the lane with the fewest steps so far.
std::vector<std::vector<LoopLane::Sample>> dealSamples(const Ragged& clock, int laneCount) {
  std::vector<LoopLane::Sample> order;
  for (int64_t sample = 0; sample < clock.count(); ++sample) {
    if (clock.length(sample) > 0) order.push_back({sample, std::ssize(order)});
  }
  const auto lengthOf = [&](LoopLane::Sample sample) { return clock.length(sample.inBatch); };
  std::ranges::stable_sort(order, std::greater(), lengthOf);
  std::vector<std::vector<LoopLane::Sample>> lanes(laneCount);
  std::vector<int64_t> steps(laneCount);
  for (const LoopLane::Sample sample : order) {
    const auto lane = std::ranges::min_element(steps) - steps.begin();
    lanes[lane].push_back(sample);
    steps[lane] += lengthOf(sample);
  }
  return lanes;
}

/// For each step on the clock, its place among the lanes' steps.
std::vector<int64_t> placesOfSteps(const std::vector<LoopLane>& lanes, int64_t count) {
  std::vector<int64_t> places(count);
  int64_t place = 0;
  for (const LoopLane& lane : lanes) {
    for (const int64_t step : lane.steps()) places[step] = place++;
  }
  return places;
}

/// Each step starts from the running statistics that the one before it left. This puts back those
/// from before the loop, and returns the last ones to the caller, who decides whether they count.
class StatisticsGuard {
 public:
  explicit StatisticsGuard(Forward& call) : call_(call) {
    const Plan& step = *call.blocks.front();
    for (int i = 0; call.pass == PassType::Train && i < std::ssize(step.inputs); ++i) {
      const Parameter* parameter = step.values[step.inputs[i]].parameter;
      if (parameter != nullptr && parameter->isStatic() && call[i].rows() == 1) {
        before_.emplace_back(i, call[i].clone());
      }
    }
  }
  StatisticsGuard(const StatisticsGuard&) = delete;

  ~StatisticsGuard() {
    for (const auto& [operand, values] : before_) call_[operand].copyFrom(values);
  }

  void report() const {
    for (const auto& [operand, values] : before_) {
      call_.statistics.emplace_back(operand, call_[operand].clone());
    }
  }

 private:
  Forward& call_;
  std::vector<std::pair<int, Tensor>> before_;
};

}  // namespace

int Loop::laneCount(const Forward& call) const {
  const auto seesBatch = [](const Plan::Step& step) {
    return step.node.layer->reach() == Reach::Batch;
  };
  if (std::ranges::any_of(call.blocks.front()->steps, seesBatch) ||
      std::ranges::any_of(wiring().outputs, &StepWiring::Output::isTrace)) {
    return 1;
  }
  int64_t weights = 0;
  for (int i = 0; i < std::ssize(wiring().inputs); ++i) {
    if (wiring().inputs[i].feed == Feed::Parameter) weights += call[i].size();
  }
  if (weights > kMostWeightsForLanes) return 1;
  return static_cast<int>(std::clamp<int64_t>(
      call.operands.front().samples() / kFewestSamplesForLane, 1, mostLanes(call.device())));
}

std::any Loop::runForward(Forward& call) const {
  const Ragged& clock = call.operands.front().sequences;
  auto memo = std::make_shared<LoopMemo>(LoopMemo{.device = &call.device()});
  std::vector<LoopLane>& lanes = memo->lanes;
  for (const auto& samples : dealSamples(clock, laneCount(call))) {
    lanes.emplace_back(wiring(), clock, samples, isReversed_);
  }
  const StatisticsGuard statistics(call);
  runLanes(static_cast<int>(lanes.size()),
           [&](int lane) { lanes[lane].forward(call, call.isTimed && lane == 0); });
  statistics.report();

  const std::vector<int64_t> places = placesOfSteps(lanes, clock.rows());
  for (int i = 0; i < outputCount(); ++i) {
    LoopMemo::Reordering& reordering = memo->outputs.emplace_back();
    Arguments pieces;
    for (LoopLane& lane : lanes) {
      reordering.laneStarts.push_back(reordering.laneStarts.back());
      for (Argument& piece : lane.takeOutput(i)) {
        reordering.laneStarts.back() += piece.rows();
        pieces.push_back(std::move(piece));
      }
    }
    Argument output = stackSamples(pieces);
    if (!wiring().outputs[i].isTrace) {
      const Selection inInputOrder = selectSamples(output, places);
      output = take(output, inInputOrder);
      reordering.rows = inInputOrder.rows;
    }
    (i == 0 ? call.output : call.moreOutputs.emplace_back()) = std::move(output);
  }
  for (const Argument& operand : call.operands)
    memo->operandShapes.push_back(operand.value.shape());
  return memo;
}

void Loop::runBackward(const std::any& anyMemo, Backward& call) const {
  LoopMemo& memo = *std::any_cast<const std::shared_ptr<LoopMemo>&>(anyMemo);
  Device& device = *memo.device;
  const size_t laneCount = memo.lanes.size();
  const size_t operandCount = call.gradients.size();

  std::vector ofOutputs(laneCount, std::vector<Tensor>(outputCount()));
  for (int i = 0; i < outputCount(); ++i) {
    const Tensor& gradient = i == 0 ? call.outputGradient : call.moreOutputGradients[i - 1];
    if (!gradient) continue;
    const auto& [rows, starts] = memo.outputs[i];
    const Tensor inLaneOrder = Tensor::empty(device, gradient.shape());
    putRows(gradient, rows, inLaneOrder);
    for (size_t lane = 0; lane < laneCount; ++lane) {
      ofOutputs[lane][i] = inLaneOrder.rowRange(starts[lane], starts[lane + 1]);
    }
  }

  // The first lane adds to the parameters' own gradients.
  std::vector<Tensor> ofOperands(operandCount);
  std::vector ownSums(laneCount, std::vector<Gradient>(operandCount));
  std::vector ofParameters(laneCount, std::vector<Gradient*>(operandCount));
  for (size_t i = 0; i < operandCount; ++i) {
    if (call.gradients[i] == nullptr) continue;
    if (wiring().inputs[i].feed != Feed::Parameter) {
      ofOperands[i] = Tensor::empty(device, memo.operandShapes[i]);
      continue;
    }
    ofParameters[0][i] = call.gradients[i];
    for (size_t lane = 1; lane < laneCount; ++lane) {
      ofParameters[lane][i] = &(ownSums[lane][i] = Gradient(device, memo.operandShapes[i]));
    }
  }

  runLanes(static_cast<int>(laneCount), [&](int lane) {
    memo.lanes[lane].backward(call, call.isTimed && lane == 0, ofOutputs[lane], ofOperands,
                              ofParameters[lane]);
  });

  for (size_t i = 0; i < operandCount; ++i) {
    if (ofOperands[i]) call.gradients[i]->add(ofOperands[i]);
    for (size_t lane = 1; ofParameters[0][i] != nullptr && lane < laneCount; ++lane) {
      call.gradients[i]->absorb(ownSums[lane][i]);
    }
  }
}

}  // namespace paddle
