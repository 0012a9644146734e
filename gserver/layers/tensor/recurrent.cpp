// `tensor_recurrent`: one direction of a recurrent layer, on a padded batch.

#include "gserver/layers/recurrent/recurrence.h"
#include "gserver/layers/tensor/input_roles.h"
#include "math/dry_device.h"
#include "math/lanes.h"
#include "math/row_moves.h"

namespace paddle {
namespace {

using Kind = ValueShape::Kind;

struct PaddedMemo {
  SweepMemo sweep;
  Lengths lengths;  ///< of each sample
  int64_t steps;
};

class PaddedRecurrence final : public TensorLayer<PaddedMemo> {
 public:
  explicit PaddedRecurrence(const Inference& layer)
      : TensorLayer(layer),
        stateForm_(withOnlyInput(layer, 0)),
        isReversed_(layer.config.reversed()) {
    const InputRoles roles(layer, 2, {"bias", "h", "c", "lengths"});
    bias_ = roles.only("bias");
    h_ = roles.only("h");
    c_ = roles.only("c");
    lengths_ = roles.only("lengths");

    const Lengths& weight = form_.inputs()[1].dims;
    require(weight.size() == 2 && weight[0] > 0,
            "its weight has the dims {}; expected [width, gates x width]", textOfLengths(weight));
    cell_ = makeStandardCell(layer.config.tensor().function(), weight[0]);
    hasCell_ = layer.config.tensor().function() == "lstm";
    require(hasCell_ || !c_, "it is given c; expected that only for an lstm");

    const Lengths& x = form_.inputs()[0].dims;
    expectDims(0, "x", {kFreeLength, kFreeLength, cell_->width()});
    expectDims(1, "the weight", {cell_->units(), cell_->width()});
    expectDims(bias_, "the bias", {cell_->width()});
    expectDims(h_, "h", {x[1], cell_->units()});
    expectDims(c_, "c", {x[1], cell_->units()});
    expectDims(lengths_, "the lengths", {x[1]});
    for (int i = 0; i < layer.inputCount(); ++i) {
      if (i != lengths_ && !form_.inputs()[i].isWeight) layer.dense(i);
    }
    form_.setOutput({x[0], x[1], cell_->units()}, Kind::Dense, -1);
    stateForm_.setOutput({x[1], cell_->units()}, Kind::Dense, -1);
  }

  void describe(Inference& layer) const override {
    form_.describe(layer);
    Inference state = withOnlyInput(layer, 0);
    stateForm_.describe(state);
    layer.moreOutputs["h"] = state.output;
    if (hasCell_) layer.moreOutputs["c"] = state.output;
  }

  static ValueId lower(const Inference& layer, Lowering& graph) {
    const auto step = std::make_shared<PaddedRecurrence>(layer);
    const ValueId output = graph.add(step, step->form_.operands(graph));
    graph.nameOutput("h", output + 1);
    if (step->hasCell_) graph.nameOutput("c", output + 2);
    return output;
  }

  int outputCount() const override { return hasCell_ ? 3 : 2; }

  PaddedMemo forward(Forward& call) const override {
    Device& device = call.device();
    const Tensor x = form_.read(call, 0);
    const int64_t steps = x.shape()[0];
    const int64_t batch = x.shape()[1];
    Lengths lengths = lengthsIn(call, steps, batch);
    std::vector<int64_t> offsets = {0};
    for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);

    const int lanes = laneUseOf(*cell_, 1, batch, offsets.back(), device).lanesEach;
    const Shape row{1, cell_->width()};
    const Shape matrix{cell_->units(), cell_->width()};
    SweepMemo memo{cell_,
                   Schedule(Ragged(offsets), isReversed_, lanes, device, Schedule::Rows::Padded)};
    memo.operands.input.value = readAs({steps * batch, cell_->width()}, call, 0);
    memo.operands.weight = readAs(matrix, call, 1);
    memo.operands.bias = bias_ ? readAs(row, call, *bias_) : Tensor::zeros(device, row);
    ForwardSweep sweep(
        std::move(memo),
        {firstState(call, h_, batch), hasCell_ ? firstState(call, c_, batch) : Tensor()},
        call.expectsBackward);
    sweep.prepare();
    runLanes(lanes, [&](int lane) { sweep.runLane(lane); });
    sweep.conclude();

    for (const Tensor& last : {sweep.state().output, sweep.state().cell}) {
      if (!last) continue;
      stateForm_.write(call, last);
      call.moreOutputs.push_back(std::move(call.output));
    }
    form_.write(call, sweep.output().reshaped({steps, batch, cell_->units()}));
    return {sweep.takeMemo(), std::move(lengths), steps};
  }

  void backward(const PaddedMemo& memo, Backward& call) const override {
    Device& device = memo.sweep.operands.weight.device();
    const int64_t batch = std::ssize(memo.lengths);
    const auto givenOrZeros = [&](const Tensor& gradient, int64_t rows) {
      const Shape shape{rows, cell_->units()};
      return gradient ? reshapedWhole(gradient, shape) : Tensor::zeros(device, shape);
    };
    const Tensor ofSteps = givenOrZeros(call.outputGradient, memo.steps * batch);
    const CellState ofState{givenOrZeros(call.moreOutputGradients[0], batch),
                            hasCell_ ? givenOrZeros(call.moreOutputGradients[1], batch) : Tensor()};
    if (call.moreOutputGradients[0]) {
      scatterAddRows(ofState.output, rowNumbersOn(device, lastRows(memo.lengths)), ofSteps);
    }

    const Shape ofX{ofSteps.rows(), cell_->width()};
    const bool isPadded = memo.sweep.schedule.rows.size() < ofSteps.rows();
    Gradient x = isPadded ? Gradient(Tensor::zeros(device, ofX)) : Gradient(device, ofX);
    const auto wanted = [&](std::optional<int> input) {
      return input ? call.gradients[*input] : nullptr;
    };
    BackwardSweep sweep(
        memo.sweep, ofSteps,
        {.input = call.wants(0) ? &x : nullptr, .weight = wanted(1), .bias = wanted(bias_)},
        ofState);
    sweep.prepare();
    runLanes(static_cast<int>(memo.sweep.schedule.lanes.size()),
             [&](int lane) { sweep.runLane(lane); });
    sweep.conclude();
    sweep.addUp();

    const auto send = [&](const Tensor& gradient, int input) {
      copy(gradient, gradientIn(gradient.shape(), call, input));
    };
    if (call.wants(0)) send(x.sum(), 0);
    if (wanted(h_) != nullptr) send(ofState.output, *h_);
    if (wanted(c_) != nullptr) send(ofState.cell, *c_);
  }

 private:
  void expectDims(std::optional<int> input, std::string_view what, const Lengths& wanted) const {
    if (!input) return;
    const Lengths& dims = form_.inputs()[*input].dims;
    const auto agree = [](int64_t a, int64_t b) {
      return a == b || a == kFreeLength || b == kFreeLength;
    };
    require(std::ranges::equal(dims, wanted, agree), "the dims of {} are {}; expected {}", what,
            textOfLengths(dims), textOfLengths(wanted));
  }

  static Tensor readAs(const Shape& shape, const Forward& call, int input) {
    require(call[input].size() == shape.size(), "input {} has {} values; expected {}", input,
            call[input].size(), shape.toString());
    return reshapedWhole(call[input], shape);
  }

  /// A copy, since the sweep overwrites it.
  Tensor firstState(const Forward& call, std::optional<int> input, int64_t batch) const {
    const Shape shape{batch, cell_->units()};
    return input ? readAs(shape, call, *input).clone() : Tensor::zeros(call.device(), shape);
  }

  Lengths lengthsIn(const Forward& call, int64_t steps, int64_t batch) const {
    Lengths lengths(batch, steps);
    if (!lengths_ || &call.device() == &dryDevice()) return lengths;
    lengths = convertedTo(DType::Int64, readAs({batch}, call, *lengths_)).toVector<int64_t>();
    for (int64_t sample = 0; sample < batch; ++sample) {
      require(lengths[sample] >= 0 && lengths[sample] <= steps,
              "sample {} of the batch has the length {}; expected 0 to {}", sample, lengths[sample],
              steps);
    }
    return lengths;
  }

  /// Where each sample's last h is among the output's rows; -1 if it has no steps.
  std::vector<int64_t> lastRows(const Lengths& lengths) const {
    std::vector<int64_t> rows(lengths.size(), -1);
    for (int64_t sample = 0; sample < std::ssize(rows); ++sample) {
      if (lengths[sample] == 0) continue;
      rows[sample] = (isReversed_ ? 0 : lengths[sample] - 1) * std::ssize(rows) + sample;
    }
    return rows;
  }

  TensorForm stateForm_;
  bool isReversed_;
  CellPtr cell_;
  bool hasCell_;
  std::optional<int> bias_, h_, c_, lengths_;
};

const bool kRegistered = registerTensorLayer<PaddedRecurrence>({
    .name = "tensor_recurrent",
    .help = "A [recurrent layer on a padded batch](control-flow.md#recurrent-layers), with the "
            "cell `tensor.function`: `tanh`, `relu`, `lstm`, `gru` or `gru_reset_first`. Inputs: x "
            "[steps, batch, gates x width], a weight [width, gates x width], and those of `bias`, "
            "`h`, `c` and `lengths` that `user_arg` lists. It runs from each sample's end if "
            "`reversed`. The output is h at each step; the further outputs `h` and `c` are the "
            "last states.",
    .fewestInputs = 2,
    .mostInputs = 6,
    .fields = {"reversed", "user_arg"},
    .lower = PaddedRecurrence::lower,
});

}  // namespace
}  // namespace paddle
