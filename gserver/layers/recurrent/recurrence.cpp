#include "gserver/layers/recurrent/recurrence.h"

#include <algorithm>

#include "gserver/layers/carried_state.h"
#include "math/lanes.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// Multiplications that are worth a thread.
constexpr int64_t kWorkPerLane = 1 << 19;
/// A lane with fewer sequences than this spends its time reading the weights. If there are as many
/// as `kManyWeights`, all threads do better to share each step's product.
constexpr int64_t kFewestInLane = 4;
constexpr int64_t kManyWeights = 1 << 18;

template <class Sweep>
void runSweeps(std::vector<Sweep>& sweeps, LaneUse use) {
  const int lanes = use.lanesEach;
  const auto count = static_cast<int>(sweeps.size());
  if (use.isSideBySide && lanes == 1) {
    // Each thread has a whole sweep, so its weights never leave that core's cache.
    return runLanes(count, [&](int lane) {
      sweeps[lane].prepare();
      sweeps[lane].runLane(0);
      sweeps[lane].conclude();
    });
  }
  for (Sweep& sweep : sweeps) sweep.prepare();
  const int together = use.isSideBySide ? count : 1;
  for (int first = 0; first < count; first += together) {
    runLanes(lanes * together,
             [&](int lane) { sweeps[first + lane / lanes].runLane(lane % lanes); });
  }
  for (Sweep& sweep : sweeps) sweep.conclude();
}

/// A member's share of a call's operands or gradients, from `first` on.
template <class T>
SweepOperands<T, T> shareOf(const Recurrence::Member& member, const T* first) {
  const T* weight = first + (member.projects ? 2 : 1);
  return {first[0], member.projects ? first[1] : T(), weight[0], member.hasBias ? weight[1] : T()};
}

/// Zeros, but for what the batch before left. It keeps the rows of that batch's further samples.
CellState firstState(const Recurrence::Member& member, int64_t samples, const Forward& call) {
  std::vector<Tensor> carried;
  if (call.carry != nullptr) {
    require(!member.isReversed,
            "layer '{}' is reversed, so it cannot go on from the state of the batch before",
            member.name);
    const auto found = call.carry->before.find(member.name);
    if (found != call.carry->before.end()) carried = found->second;
  }
  const int64_t carriedRows = carried.empty() ? 0 : carried.front().rows();
  CellState state = member.cell->newState(call.device(), std::max(samples, carriedRows));
  fill(state.output, 0);
  if (state.cell) fill(state.cell, 0);
  if (carried.empty()) return state;

  const Shape shape{carriedRows, member.cell->units()};
  const int parts = state.cell ? 2 : 1;
  require(carried.size() == parts && carried.front().shape() == shape &&
              carried.back().shape() == shape,
          "the carried state of layer '{}' has {} parts, the last of shape {}; expected {} of {}",
          member.name, carried.size(), carried.back().shape().toString(), parts, shape.toString());
  state.rowRange(0, carriedRows).copyFrom({carried.front(), carried.back()});
  return state;
}

}  // namespace

LaneUse laneUseOf(const RecurrentCell& cell, int together, int64_t samples, int64_t rows,
                  const Device& device) {
  const int64_t weights = cell.units() * cell.width();
  const int threads = mostLanes(device);
  // Side by side, unless that would leave a thread waiting.
  const bool isSideBySide = together > 1 && threads % together == 0;
  const int most = isSideBySide ? threads / together : threads;
  if (most > 1 && weights >= kManyWeights && samples < kFewestInLane * most) return {1, false};
  const int64_t worthwhile = std::min(samples, rows * weights / kWorkPerLane);
  return {static_cast<int>(std::clamp<int64_t>(worthwhile, 1, most)), isSideBySide};
}

LaneUse Recurrence::laneUseFor(const Forward& call) const {
  const Argument& input = call.operands.front();
  const bool areAlike =
      outputCount() > 1 && call.operands[members_.front().operandCount()].rows() == input.rows();
  return laneUseOf(*members_.front().cell, areAlike ? outputCount() : 1, input.samples(),
                   input.rows(), call.device());
}

RecurrenceMemo Recurrence::forward(Forward& call) const {
  RecurrenceMemo memo{laneUseFor(call)};
  std::vector<ForwardSweep> sweeps;
  Arguments outputs;
  int first = 0;
  for (const Member& member : members_) {
    const auto [input, projection, weight, bias] = shareOf(member, &call.operands[first]);
    Schedule schedule(input.sequences, member.isReversed, memo.laneUse.lanesEach, call.device());
    sweeps.emplace_back(
        SweepMemo{
            member.cell, std::move(schedule), {input, projection.value, weight.value, bias.value}},
        firstState(member, input.samples(), call), call.expectsBackward);
    outputs.push_back(input.with(sweeps.back().output()));
    first += member.operandCount();
  }
  runSweeps(sweeps, memo.laneUse);

  call.output = outputs.front();
  call.moreOutputs.assign(outputs.begin() + 1, outputs.end());
  for (size_t i = 0; i < sweeps.size(); ++i) {
    memo.sweeps.push_back(sweeps[i].takeMemo());
    if (call.carry == nullptr) continue;
    const CellState& last = sweeps[i].state();
    call.carry->after[members_[i].name] =
        last.cell ? std::vector{last.output, last.cell} : std::vector{last.output};
  }
  return memo;
}

void Recurrence::backward(const RecurrenceMemo& memo, Backward& call) const {
  std::vector<BackwardSweep> sweeps;
  Gradient** gradients = call.gradients.data();
  for (size_t i = 0; i < members_.size(); gradients += members_[i++].operandCount()) {
    const Tensor& ofOutput = i == 0 ? call.outputGradient : call.moreOutputGradients[i - 1];
    const bool wantsAny = std::any_of(gradients, gradients + members_[i].operandCount(),
                                      [](const Gradient* one) { return one != nullptr; });
    if (!ofOutput || !wantsAny) continue;
    sweeps.emplace_back(memo.sweeps[i], ofOutput, shareOf(members_[i], gradients));
  }
  if (!sweeps.empty()) runSweeps(sweeps, memo.laneUse);
  for (const BackwardSweep& sweep : sweeps) sweep.addUp();
}

}  // namespace paddle
