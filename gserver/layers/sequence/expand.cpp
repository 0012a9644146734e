// Layers that put every row of their inputs into sequences of another shape.

#include "gserver/layers/sequence/expand.h"

#include <array>

#include "gserver/layers/definition.h"
#include "gserver/layers/selection.h"
#include "math/row_moves.h"
#include "math/segments.h"

namespace paddle {

void Expand::infer(Inference& layer) {
  const std::string level = layer.config.trans_type();
  require(level == "non-seq" || level == "seq", "trans_type is '{}'; expected non-seq or seq",
          level);
  layer.config.set_trans_type(level);
  if (level == "seq") layer.expectSequence(0);
  layer.expectSequence(1, level == "seq" ? 2 : 1);
  layer.accepts[1] = {.sparse = true, .anyWidth = true};
  layer.output.size = layer.dense(0).size;
  layer.output.sequenceLevels = layer.inputs[1].sequenceLevels;
}

Expand::Expand(const Inference& layer)
    : level_(layer.config.trans_type() == "seq" ? Level::SubSequence : Level::Sample),
      dataName_(layer.inputName(0)),
      patternName_(layer.inputName(1)) {}

void Expand::checkFit(const Argument& data, const Argument& pattern) const {
  if (level_ == Level::Sample) {
    require(data.rows() == pattern.samples(),
            "'{}' has {} rows and '{}' {} sequences; expected one row for each", dataName_,
            data.rows(), patternName_, pattern.samples());
    return;
  }
  require(data.samples() == pattern.samples(),
          "'{}' has {} sequences and '{}' {}; expected as many in each", dataName_, data.samples(),
          patternName_, pattern.samples());
  const std::vector<int64_t> starts = subSequenceStarts(pattern);
  for (int64_t sample = 0; sample < data.samples(); ++sample) {
    const int64_t parts = starts[sample + 1] - starts[sample];
    require(data.sequences.length(sample) == parts,
            "sample {} of the batch has {} rows in '{}' and {} sub-sequences in '{}'; expected one "
            "row for each",
            sample, data.sequences.length(sample), dataName_, parts, patternName_);
  }
}

Ragged Expand::forward(Forward& call) const {
  const Argument& pattern = call.operands[1];
  checkFit(call.operands[0], pattern);
  const Ragged& runs = level_ == Level::Sample ? pattern.sequences : pattern.subSequences;
  call.output = pattern.with(Tensor::empty(call.device(), {runs.rows(), call[0].cols()}));
  spreadOverSegments(call[0], runs, call.output.value);
  return runs;
}

void Expand::backward(const Ragged& runs, Backward& call) const {
  if (call.wants(0)) sumSegments(call.outputGradient, runs, call.gradient(0));
}

namespace {

const bool kExpand = registerLayer({
    .name = "expand",
    .help = "Inputs: the data, and sequences of which only the lengths are read. Row i of the data "
            "is repeated over every row of sample i; or with `trans_type: \"seq\"`, over "
            "sub-sequence i. The output has the sequences of the second input.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"trans_type"},
    .bias = LayerType::Bias::OnRequest,
    .infer = Expand::infer,
    .lower = lowerTo<Expand>,
});

/// For each operand, the rows of the output that its rows go to.
using Places = std::array<Tensor, 2>;

class ConcatSequences final : public LayerWith<Places> {
 public:
  Reach reach() const override { return Reach::Sample; }
  bool worksRowByRow() const override { return false; }

  static void infer(Inference& layer) {
    for (const int input : {0, 1}) {
      layer.output.size = layer.dense(input).size;
      layer.expectSequence(input);
    }
    layer.expectSize(1, layer.inputs[0].size, fmt::format("as '{}' has", layer.inputName(0)));
    layer.output.sequenceLevels = 1;
  }

  explicit ConcatSequences(const Inference& layer)
      : names_{layer.inputName(0), layer.inputName(1)} {}

  Places forward(Forward& call) const override {
    const int64_t samples = call.operands[0].samples();
    require(samples == call.operands[1].samples(),
            "'{}' has {} sequences and '{}' {}; expected as many in each", names_[0], samples,
            names_[1], call.operands[1].samples());
    std::array<std::vector<int64_t>, 2> rows;
    std::vector<int64_t> offsets = {0};
    int64_t next = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      for (const int input : {0, 1}) {
        const int64_t end = next + call.operands[input].sequences.length(sample);
        while (next < end) rows[input].push_back(next++);
      }
      offsets.push_back(next);
    }

    Device& device = call.device();
    Places places = {rowNumbersOn(device, rows[0]), rowNumbersOn(device, rows[1])};
    call.output = {Tensor::empty(device, {next, call[0].cols()}), Ragged(offsets).to(device)};
    for (const int input : {0, 1}) putRows(call[input], places[input], call.output.value);
    return places;
  }

  void backward(const Places& places, Backward& call) const override {
    for (const int input : {0, 1}) {
      if (call.wants(input)) gatherRows(call.outputGradient, places[input], call.gradient(input));
    }
  }

 private:
  std::array<std::string, 2> names_;
};

const bool kConcat = registerLayer({
    .name = "seqconcat",
    .help = "Two sequences of one size, joined in time: each sample is its rows of the first and "
            "then those of the second. The output has no sub-sequences.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = ConcatSequences::infer,
    .lower = lowerTo<ConcatSequences>,
});

/// The memo is the input's shape.
class ReshapeSequences final : public LayerWith<Shape> {
 public:
  Reach reach() const override { return Reach::Sample; }

  static void infer(Inference& layer) {
    layer.dense(0);
    layer.output.size = layer.givenSize();
    layer.output.sequenceLevels = 1;
  }

  explicit ReshapeSequences(const Inference& layer)
      : inputName_(layer.inputName(0)), width_(layer.output.size) {}

  Shape forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    std::vector<int64_t> offsets = {0};
    for (int64_t sample = 0; sample < input.samples(); ++sample) {
      const int64_t rows = input.sequences ? input.sequences.length(sample) : 1;
      require(rows * input.width() % width_ == 0,
              "sample {} of the batch has {} rows of {} values in '{}'; expected a multiple of {} "
              "values in all",
              sample, rows, input.width(), inputName_, width_);
      offsets.push_back(offsets.back() + rows * input.width() / width_);
    }
    call.output = {refilled(input.value, {offsets.back(), width_}),
                   Ragged(offsets).to(call.device())};
    return input.value.shape();
  }

  void backward(const Shape& shape, Backward& call) const override {
    copy(refilled(call.outputGradient, shape), call.gradient(0));
  }

 private:
  static Tensor refilled(const Tensor& values, const Shape& shape) {
    return (values.isContiguous() ? values : values.clone()).reshaped(shape);
  }

  std::string inputName_;
  int64_t width_;
};

const bool kReshape = registerLayer({
    .name = "seqreshape",
    .help = "The values of each sample, in order, as a sequence of rows of `size`. They must fill "
            "whole rows. A row that is in no sequence counts as a sequence of one.",
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = ReshapeSequences::infer,
    .lower = lowerTo<ReshapeSequences>,
});

}  // namespace
}  // namespace paddle
