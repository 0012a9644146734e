// Layers that pick runs of rows out of sequences, by positions that come with the batch.

#include <cmath>

#include "gserver/layers/definition.h"
#include "gserver/layers/selection.h"
#include "math/row_moves.h"
#include "math/segments.h"

namespace paddle {
namespace {

const Ragged& innermost(const Argument& input) {
  return input.subSequences ? input.subSequences : input.sequences;
}

/// Runs of a batch's rows, collected one after another.
class Runs {
 public:
  void add(int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) rows_.push_back(row);
    offsets_.push_back(std::ssize(rows_));
  }
  void endSample() {
    sampleOffsets_.push_back(std::ssize(rows_));
    sampleStarts_.push_back(std::ssize(offsets_) - 1);
  }

  Selection asSequences(Device& device) const {
    return {rowNumbersOn(device, rows_), Ragged(offsets_).to(device)};
  }
  Selection asSubSequences(Device& device) const {
    return {rowNumbersOn(device, rows_), Ragged(sampleOffsets_).to(device),
            Ragged(offsets_).withSampleStarts(sampleStarts_).to(device)};
  }

 private:
  std::vector<int64_t> rows_;
  std::vector<int64_t> offsets_ = {0};
  std::vector<int64_t> sampleOffsets_ = {0};
  std::vector<int64_t> sampleStarts_ = {0};
};

/// A dense input whose rows list positions, up to the first -1.
class Positions {
 public:
  /// It must have a row for each of the `parts` of the layer `owner`.
  Positions(const Tensor& values, std::string_view name, int64_t parts, std::string_view partName,
            std::string_view owner)
      : values_(values.toVector<float>()), width_(values.cols()), name_(name), owner_(owner) {
    require(values.rows() == parts, "'{}' has {} rows and '{}' {} {}; expected one row for each",
            name, values.rows(), owner, parts, partName);
  }

  int64_t length(int64_t row) const {
    int64_t length = 0;
    while (length < width_ && values_[row * width_ + length] != -1) ++length;
    return length;
  }

  /// An Error unless it numbers one of the `count` things of which `counted` is the name.
  int64_t at(int64_t row, int64_t column, int64_t count, std::string_view counted) const {
    const double value = values_[row * width_ + column];
    require(value >= 0 && value < static_cast<double>(count) && value == std::floor(value),
            "row {} of '{}' has the position {}, where '{}' has {} {}; expected a whole number "
            "below that, or -1",
            row, name_, value, owner_, count, counted);
    return static_cast<int64_t>(value);
  }

 private:
  std::vector<float> values_;
  int64_t width_;
  std::string_view name_;
  std::string_view owner_;
};

/// Takes the rows of operand 0 that the other operands choose. The memo is those rows.
class PickRows : public LayerWith<Tensor> {
 public:
  explicit PickRows(const Inference& layer) {
    for (int i = 0; i < layer.inputCount(); ++i) names_.push_back(layer.inputName(i));
  }

  bool worksRowByRow() const final { return false; }

  Tensor forward(Forward& call) const final {
    const Selection selection = select(call.operands);
    call.output = take(call.operands.front(), selection);
    return selection.rows;
  }

  void backward(const Tensor& rows, Backward& call) const final {
    if (call.wants(0)) scatterAddRows(call.outputGradient, rows, call.gradients[0]->sum());
  }

 protected:
  virtual Selection select(const Arguments& operands) const = 0;
  const std::string& nameOf(int operand) const { return names_[operand]; }

 private:
  std::vector<std::string> names_;
};

class SubSequence final : public PickRows {
 public:
  using PickRows::PickRows;

  Reach reach() const override { return Reach::Sample; }

  static void infer(Inference& layer) {
    layer.expectSequence(0);
    layer.expectIds(1);
    layer.expectIds(2);
    layer.output.size = layer.dense(0).size;
    layer.output.sequenceLevels = 1;
  }

 private:
  Selection select(const Arguments& operands) const override {
    const Ragged& sequences = operands[0].sequences;
    const std::vector<int64_t> offsets = idOfEachSample(operands, 1);
    const std::vector<int64_t> counts = idOfEachSample(operands, 2);
    Runs runs;
    for (int64_t sample = 0; sample < sequences.count(); ++sample) {
      const int64_t offset = offsets[sample];
      const int64_t count = counts[sample];
      require(offset >= 0 && count >= 0 && count <= sequences.length(sample) - offset,
              "sample {} of the batch has {} rows in '{}', but '{}' and '{}' ask for {} from row "
              "{} on",
              sample, sequences.length(sample), nameOf(0), nameOf(1), nameOf(2), count, offset);
      runs.add(sequences.offsets()[sample] + offset, count);
    }
    return runs.asSequences(operands[0].device());
  }

  std::vector<int64_t> idOfEachSample(const Arguments& operands, int operand) const {
    const Argument& ids = operands[operand];
    require(ids.samples() == operands[0].samples(),
            "'{}' has {} samples and '{}' {}; expected as many in each", nameOf(0),
            operands[0].samples(), nameOf(operand), ids.samples());
    for (int64_t sample = 0; ids.sequences && sample < ids.samples(); ++sample) {
      require(ids.sequences.length(sample) == 1,
              "sample {} of the batch has {} ids in '{}'; expected one", sample,
              ids.sequences.length(sample), nameOf(operand));
    }
    return ids.value.toVector<int64_t>();
  }
};

class SubNestedSequence final : public PickRows {
 public:
  using PickRows::PickRows;

  Reach reach() const override { return Reach::Sample; }

  static void infer(Inference& layer) {
    layer.expectSequence(0, 2);
    layer.dense(1);
    layer.output.size = layer.dense(0).size;
  }

 private:
  Selection select(const Arguments& operands) const override {
    const Argument& data = operands[0];
    const Positions chosen(operands[1].value, nameOf(1), data.samples(), "samples", nameOf(0));
    const std::vector<int64_t> starts = subSequenceStarts(data);
    Runs runs;
    for (int64_t sample = 0; sample < data.samples(); ++sample) {
      const int64_t parts = starts[sample + 1] - starts[sample];
      for (int64_t k = 0, count = chosen.length(sample); k < count; ++k) {
        const int64_t part = starts[sample] + chosen.at(sample, k, parts, "sub-sequences");
        runs.add(data.subSequences.offsets()[part], data.subSequences.length(part));
      }
      runs.endSample();
    }
    return runs.asSubSequences(data.device());
  }
};

class SliceSequences final : public PickRows {
 public:
  static void infer(Inference& layer) {
    layer.expectSequence(0);
    for (int i = 0; i < layer.inputCount(); ++i) layer.dense(i);
    if (layer.inputCount() == 3) {
      layer.expectSize(2, layer.inputs[1].size, fmt::format("as '{}' has", layer.inputName(1)));
    }
    layer.output.size = layer.inputs[0].size;
  }

  explicit SliceSequences(const Inference& layer)
      : PickRows(layer),
        hasStarts_(layer.inputCount() == 3 || layer.config.select_first()),
        hasEnds_(layer.inputCount() == 3 || !layer.config.select_first()) {}

 private:
  Selection select(const Arguments& operands) const override {
    const Argument& data = operands[0];
    const Ragged& parts = innermost(data);
    const auto positionsIn = [&](int operand) {
      return Positions(operands[operand].value, nameOf(operand), parts.count(),
                       data.subSequences ? "sub-sequences" : "sequences", nameOf(0));
    };
    // With one input of positions, these two are the same.
    const Positions starts = positionsIn(1);
    const Positions ends = positionsIn(static_cast<int>(operands.size()) - 1);
    Runs runs;
    if (!data.subSequences) {
      for (int64_t part = 0; part < parts.count(); ++part) slice(parts, part, starts, ends, runs);
      return runs.asSequences(data.device());
    }
    const std::vector<int64_t> firsts = subSequenceStarts(data);
    for (int64_t sample = 0; sample < data.samples(); ++sample) {
      for (int64_t part = firsts[sample]; part < firsts[sample + 1]; ++part) {
        slice(parts, part, starts, ends, runs);
      }
      runs.endSample();
    }
    return runs.asSubSequences(data.device());
  }

  void slice(const Ragged& parts, int64_t part, const Positions& starts, const Positions& ends,
             Runs& runs) const {
    const int64_t rows = parts.length(part);
    const int64_t count = std::min(starts.length(part), ends.length(part));
    for (int64_t k = 0; k < count; ++k) {
      const int64_t start = hasStarts_ ? starts.at(part, k, rows, "rows") : 0;
      const int64_t end = hasEnds_ ? ends.at(part, k, rows, "rows") : rows - 1;
      if (end < start) {
        fail("in row {}, '{}' starts a slice at {} and '{}' ends it at {}; expected no earlier end",
             part, nameOf(1), start, nameOf(2), end);
      }
      runs.add(parts.offsets()[part] + start, end - start + 1);
    }
  }

  bool hasStarts_;
  bool hasEnds_;
};

class BestPositions final : public ForwardOnlyLayer {
 public:
  static void infer(Inference& layer) {
    constexpr int64_t kMostPositions = 1 << 16;
    layer.dense(0);
    layer.expectSequence(0);
    layer.expectSize(0, 1, "one score for each row");
    LayerConfig& config = layer.config;
    if (!config.has_beam_size()) config.set_beam_size(1);
    require(config.beam_size() >= 1 && config.beam_size() <= kMostPositions,
            "beam_size is {}; expected 1 to {}", config.beam_size(), kMostPositions);
    layer.output = {.size = config.beam_size()};
  }

  explicit BestPositions(const Inference& layer)
      : count_(layer.output.size), isNested_(layer.inputs[0].sequenceLevels == 2) {}

  /// Each sub-sequence becomes a sample of its own.
  Reach reach() const override { return isNested_ ? Reach::Batch : Reach::Sample; }

  void forward(Forward& call) const override {
    call.output = {bestOfSegments(call[0], innermost(call.operands.front()), count_)};
  }

 private:
  int64_t count_;
  bool isNested_;
};

const bool kSubSequence = registerLayer({
    .name = "subseq",
    .help = "Inputs: a sequence, offsets and counts; the last two hold one id for each sample. "
            "Each sample becomes that many of its rows, from the offset on.",
    .fewestInputs = 3,
    .mostInputs = 3,
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = SubSequence::infer,
    .lower = lowerTo<SubSequence>,
});

const bool kSubNested = registerLayer({
    .name = "sub_nested_seq",
    .help = "Inputs: a nested sequence, and a dense row for each sample that numbers some of its "
            "sub-sequences, from 0, up to the first -1. The sample becomes those, in that order.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = SubNestedSequence::infer,
    .lower = lowerTo<SubNestedSequence>,
});

const bool kSlice = registerLayer({
    .name = "seq_slice",
    .help = "Inputs: sequences, starts and ends; or only starts (`select_first: true`) or "
            "only ends. These have a dense row for each innermost sequence, where each column up "
            "to the first -1 gives a slice, both ends included. Slices of a sequence become "
            "samples of their own; those of a sub-sequence, sub-sequences of its sample.",
    .fewestInputs = 2,
    .mostInputs = 3,
    .fields = {"select_first"},
    .infer = SliceSequences::infer,
    .lower = lowerTo<SliceSequences>,
});

const bool kBest = registerLayer({
    .name = "kmax_seq_score",
    .help = "For each innermost sequence of scores, of size 1: a row with the positions in it of "
            "the `beam_size` (1) highest, best first, and then -1s. It passes no gradient.",
    .fields = {"beam_size"},
    .infer = BestPositions::infer,
    .lower = lowerTo<BestPositions>,
});

}  // namespace
}  // namespace paddle
