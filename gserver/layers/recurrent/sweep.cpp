#include "gserver/layers/recurrent/sweep.h"

#include <algorithm>

#include "math/row_moves.h"

namespace paddle {

PackedWeights::PackedWeights(const SweepMemo& memo, bool transposes)
    : matrices_(memo.cell->matricesOf(memo.operands.weight)), bias_(memo.operands.bias) {
  for (const Tensor& matrix : matrices_) packed_.emplace_back(Factor(matrix, transposes));
}

void PackedWeights::multiply(const Tensor& rows, const Factor& weights, const Target& product) {
  const auto found = std::ranges::find(matrices_, weights.matrix.address(), &Tensor::address);
  packed_.at(found - matrices_.begin()).multiplyFrom(rows, product);
}

ForwardSweep::ForwardSweep(SweepMemo memo, CellState state, bool expectsBackward)
    : memo_(std::move(memo)), state_(std::move(state)) {
  const RecurrentCell& cell = *memo_.cell;
  Device& device = state_.output.device();
  const int64_t rows = memo_.schedule.rows.size();
  output_ = Tensor::empty(device, {memo_.operands.input.rows(), cell.units()});
  if (rows < output_.rows()) fill(output_, 0);
  if (!expectsBackward) return;
  memo_.rows = {Tensor::empty(device, {rows, cell.width()}), cell.newState(device, rows),
                cell.newReset(device, rows)};
}

void ForwardSweep::prepare() {
  const auto& [input, projection, weight, bias] = memo_.operands;
  packed_.emplace(memo_, false);
  if (input.sparse) {
    input_ = Tensor::empty(input.device(), {input.rows(), projection.cols()});
    multiplySparse(input.sparse, projection, input_);
  } else {
    input_ = input.value;
    if (projection) projection_.emplace(projection);
  }
}

void ForwardSweep::fetchInput(int64_t first, const Tensor& gates) const {
  const Tensor numbers = memo_.schedule.rows.rowRange(first, first + gates.rows());
  if (!projection_) return takeRows(input_, numbers, gates);
  projection_->multiplyFrom(takeRows(input_, numbers), gates);
}

void ForwardSweep::runLane(int index) {
  const Schedule::Lane& lane = memo_.schedule.lanes[index];
  const RecurrentCell& cell = *memo_.cell;
  Device& device = output_.device();
  const CellWeights weights = packed_->weights();
  const bool keepsSteps = static_cast<bool>(memo_.rows.gates);
  // Each step overwrites the state of its sequences, so those that have ended keep their last.
  const CellState state{takeRows(state_.output, lane.samples),
                        state_.cell ? takeRows(state_.cell, lane.samples) : Tensor()};
  for (size_t stage = 0; stage + 1 < lane.stages.size(); ++stage) {
    const int64_t first = lane.starts[lane.stages[stage]];
    const int64_t count = lane.starts[lane.stages[stage + 1]] - first;
    const CellRows staged = keepsSteps
                                ? memo_.rows.rowRange(first, first + count)
                                : CellRows{.gates = Tensor::empty(device, {count, cell.width()}),
                                           .reset = cell.newReset(device, count)};
    fetchInput(first, staged.gates);
    for (int64_t step = lane.stages[stage]; step < lane.stages[stage + 1]; ++step) {
      CellRows rows = staged.rowRange(lane.starts[step] - first, lane.starts[step + 1] - first);
      const CellState present = state.rowRange(0, rows.gates.rows());
      if (keepsSteps) {
        rows.before.copyFrom(present);
      } else {
        rows.before = present;
      }
      cell.forward(rows, weights, present);
      putRows(present.output, memo_.schedule.rowsAt(lane, step), output_);
    }
  }
  putRows(state.output, lane.samples, state_.output);
  if (state.cell) putRows(state.cell, lane.samples, state_.cell);
}

void ForwardSweep::conclude() {
  if (!memo_.operands.projection) memo_.operands.input = {};
}

BackwardSweep::Term::Term(Gradient* gradient) {
  if (gradient == nullptr) return;
  const Target target = gradient->next();
  values = target.tensor;
  if (target.write == Write::Assign) return;
  values = Tensor::empty(values.device(), values.shape());
  awaitedBy = gradient;
}

BackwardSweep::BackwardSweep(const SweepMemo& memo, Tensor outputGradient, Wanted wanted,
                             CellState ofState)
    : memo_(memo),
      outputGradient_(std::move(outputGradient)),
      wanted_(wanted),
      ofState_(std::move(ofState)),
      input_(wanted.input),
      projection_(memo.operands.input.sparse ? nullptr : wanted.projection),
      weight_(wanted.weight),
      biasGradients_(memo.schedule.lanes.size()) {}

void BackwardSweep::prepare() {
  packed_.emplace(memo_, true);
  const Tensor& projection = memo_.operands.projection;
  if (projection && input_.values) backProjection_.emplace(transposed(projection));
}

void BackwardSweep::sendInputGradient(int64_t begin, int64_t end) const {
  if (!input_.values) return;
  Tensor gradient = memo_.rows.gates.rowRange(begin, end);
  if (backProjection_) {
    Tensor product = Tensor::empty(gradient.device(), {end - begin, input_.values.cols()});
    backProjection_->multiplyFrom(gradient, product);
    gradient = std::move(product);
  }
  putRows(gradient, memo_.schedule.rows.rowRange(begin, end), input_.values);
}

void BackwardSweep::runLane(int index) {
  const Schedule::Lane& lane = memo_.schedule.lanes[index];
  Device& device = outputGradient_.device();
  const CellWeights weights = packed_->weights();
  Tensor& ofBias = biasGradients_[index];
  if (wanted_.bias != nullptr) ofBias = Tensor::zeros(device, weights.bias.shape());
  // The gradients of a step's state, and of the outputs of the step before.
  CellState present = memo_.cell->newState(device, lane.samples.size());
  Tensor earlier = Tensor::empty(device, present.output.shape());
  if (ofState_.cell) {
    takeRows(ofState_.cell, lane.samples, present.cell);
  } else if (present.cell) {
    fill(present.cell, 0);
  }
  const auto fetchBefore = [&](int64_t step) {
    if (step == 0 && ofState_.output) fill(earlier, 0);
    if (step == 0) return;
    const Tensor numbers = memo_.schedule.rowsAt(lane, step - 1);
    takeRows(outputGradient_, numbers, earlier.rowRange(0, numbers.size()));
  };

  fetchBefore(lane.stages.back());
  for (size_t stage = lane.stages.size() - 1; stage-- > 0;) {
    for (int64_t step = lane.stages[stage + 1] - 1; step >= lane.stages[stage]; --step) {
      std::swap(present.output, earlier);
      fetchBefore(step);
      const CellRows rows = memo_.rows.rowRange(lane.starts[step], lane.starts[step + 1]);
      const int64_t count = rows.gates.rows();
      const Tensor ofBefore = step > 0 || ofState_.output ? earlier.rowRange(0, count) : Tensor();
      memo_.cell->backward(rows, weights, {present.rowRange(0, count), ofBefore, ofBias});
    }
    sendInputGradient(lane.starts[lane.stages[stage]], lane.starts[lane.stages[stage + 1]]);
  }
  if (!ofState_.output || lane.starts.size() == 1) return;
  const int64_t started = lane.starts[1] - lane.starts[0];
  putRows(earlier.rowRange(0, started), lane.samples.rowRange(0, started), ofState_.output);
  if (ofState_.cell) putRows(present.cell, lane.samples, ofState_.cell);
}

void BackwardSweep::conclude() const {
  WeightProducts& products = WeightProducts::immediate();
  if (weight_.values) memo_.cell->addWeightGradient(memo_.rows, products, weight_.values);
  if (!projection_.values) return;
  products.addGradient(takeRows(memo_.operands.input.value, memo_.schedule.rows), memo_.rows.gates,
                       projection_.values);
}

void BackwardSweep::addUp() const {
  for (const Term* term : {&input_, &projection_, &weight_}) {
    if (term->awaitedBy != nullptr) term->awaitedBy->add(term->values);
  }
  if (wanted_.bias != nullptr) {
    for (const Tensor& share : biasGradients_) wanted_.bias->add(share);
  }
  if (wanted_.projection == nullptr || !memo_.operands.input.sparse) return;
  const Tensor inOrder = Tensor::empty(outputGradient_.device(), memo_.rows.gates.shape());
  putRows(memo_.rows.gates, memo_.schedule.rows, inOrder);
  wanted_.projection->addRows({.values = inOrder, .pattern = memo_.operands.input.sparse});
}

}  // namespace paddle
