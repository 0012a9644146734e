#include "gserver/layers/recurrent/sweep.h"

#include <algorithm>

#include "math/row_moves.h"

namespace paddle {

PackedWeights::PackedWeights(const SweepMemo& memo, bool transposes)
    : matrices_(memo.cell->matricesOf(memo.weight)), bias_(memo.bias) {
  for (const Tensor& matrix : matrices_) packed_.emplace_back(Factor(matrix, transposes));
}

void PackedWeights::multiply(const Tensor& rows, const Factor& weights, const Target& product) {
  const auto found = std::ranges::find(matrices_, weights.matrix.address(), &Tensor::address);
  packed_.at(found - matrices_.begin()).multiplyFrom(rows, product);
}

ForwardSweep::ForwardSweep(SweepMemo memo, Tensor input, CellState state, bool expectsBackward)
    : memo_(std::move(memo)),
      packed_(memo_, false),
      input_(std::move(input)),
      state_(std::move(state)),
      output_(Tensor::empty(input_.device(), {input_.rows(), memo_.cell->units()})) {
  if (!expectsBackward) return;
  Device& device = input_.device();
  memo_.rows = {Tensor::empty(device, input_.shape()), memo_.cell->newState(device, input_.rows()),
                memo_.cell->newReset(device, input_.rows())};
}

void ForwardSweep::runLane(int index) {
  const Schedule::Lane& lane = memo_.schedule.lanes[index];
  const Cell& cell = *memo_.cell;
  const CellWeights weights = packed_.weights();
  const bool keepsSteps = static_cast<bool>(memo_.rows.gates);
  // Each step overwrites the state of its sequences, so those that have ended keep their last.
  const CellState state{takeRows(state_.output, lane.samples),
                        state_.cell ? takeRows(state_.cell, lane.samples) : Tensor()};
  CellRows scratch;
  if (!keepsSteps) {
    const int64_t count = lane.samples.size();
    scratch = {Tensor::empty(input_.device(), {count, cell.width()}), state,
               cell.newReset(input_.device(), count)};
  }
  for (int64_t step = 0; step < lane.steps(); ++step) {
    const int64_t begin = lane.starts[step];
    const int64_t end = lane.starts[step + 1];
    const Tensor numbers = memo_.schedule.rows.rowRange(begin, end);
    const CellState present = state.rowRange(0, end - begin);
    const CellRows rows =
        keepsSteps ? memo_.rows.rowRange(begin, end) : scratch.rowRange(0, end - begin);
    if (keepsSteps) rows.before.copyFrom(present);
    takeRows(input_, numbers, rows.gates);
    cell.forward(rows, weights, present);
    putRows(present.output, numbers, output_);
  }
  putRows(state.output, lane.samples, state_.output);
  if (state.cell) putRows(state.cell, lane.samples, state_.cell);
}

BackwardSweep::BackwardSweep(const SweepMemo& memo, Tensor outputGradient, Wanted wanted)
    : memo_(memo),
      packed_(memo, true),
      outputGradient_(std::move(outputGradient)),
      wanted_(wanted),
      biasGradients_(memo.schedule.lanes.size()) {
  if (wanted.input == nullptr) return;
  const Target target = wanted.input->next();
  addsInputGradient_ = target.write == Write::Add;
  inputGradient_ = addsInputGradient_
                       ? Tensor::empty(outputGradient_.device(), target.tensor.shape())
                       : target.tensor;
}

void BackwardSweep::runLane(int index) {
  const Schedule::Lane& lane = memo_.schedule.lanes[index];
  Device& device = outputGradient_.device();
  const CellWeights weights = packed_.weights();
  if (wanted_.bias != nullptr) biasGradients_[index] = Tensor::zeros(device, memo_.bias.shape());
  // The gradients of a step's outputs, and of those of the step before.
  CellState present = memo_.cell->newState(device, lane.samples.size());
  Tensor earlier = Tensor::empty(device, present.output.shape());
  if (present.cell) fill(present.cell, 0);
  const auto numbersAt = [&](int64_t step) {
    return memo_.schedule.rows.rowRange(lane.starts[step], lane.starts[step + 1]);
  };
  const auto fetchEarlier = [&](int64_t step) {
    const Tensor numbers = numbersAt(step - 1);
    takeRows(outputGradient_, numbers, earlier.rowRange(0, numbers.size()));
  };

  if (lane.steps() > 0) fetchEarlier(lane.steps());
  for (int64_t step = lane.steps() - 1; step >= 0; --step) {
    std::swap(present.output, earlier);
    if (step > 0) fetchEarlier(step);
    const CellRows rows = memo_.rows.rowRange(lane.starts[step], lane.starts[step + 1]);
    const int64_t count = rows.gates.rows();
    memo_.cell->backward(rows, weights,
                         {present.rowRange(0, count),
                          step > 0 ? earlier.rowRange(0, count) : Tensor(), biasGradients_[index]});
    if (inputGradient_) putRows(rows.gates, numbersAt(step), inputGradient_);
  }
}

void BackwardSweep::finish() const {
  if (addsInputGradient_) wanted_.input->add(inputGradient_);
  if (wanted_.bias != nullptr) {
    for (const Tensor& share : biasGradients_) wanted_.bias->add(share);
  }
  if (wanted_.weight != nullptr) {
    memo_.cell->addWeightGradient(memo_.rows, WeightProducts::immediate(), wanted_.weight->next());
  }
}

}  // namespace paddle
