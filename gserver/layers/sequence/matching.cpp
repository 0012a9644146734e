// Layers that match pairs of sentences, through images that each have a size of their own.

#include "math/matching.h"

#include <algorithm>
#include <cmath>

#include "gserver/layers/core/matrix_product.h"
#include "gserver/layers/definition.h"
#include "gserver/layers/selection.h"
#include "math/contiguous.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// An item, such as a sentence or an image, is an innermost sequence.
const Ragged& itemsOf(const Argument& batch) {
  return batch.subSequences ? batch.subSequences : batch.sequences;
}

/// `values` in these items, which form samples as those of `model` do.
Argument groupedLike(const Argument& model, Tensor values, const Ragged& items) {
  if (!model.subSequences) return {std::move(values), items};
  const std::vector<int64_t> starts = subSequenceStarts(model);
  std::vector<int64_t> offsets;
  offsets.reserve(starts.size());
  for (const int64_t item : starts) offsets.push_back(items.offsets()[item]);
  return {std::move(values), Ragged(offsets).to(model.device()), items.withSampleStarts(starts)};
}

void expectPairedSequences(const Inference& layer) {
  int levels = 1;
  for (const ValueShape& input : layer.inputs) levels = std::max(levels, input.sequenceLevels);
  for (int i = 0; i < layer.inputCount(); ++i) layer.expectSequence(i, levels);
}

/// The inputs of the layers that read images: those, and two whose lengths are their sizes.
void inferImageInputs(Inference& layer) {
  expectPairedSequences(layer);
  layer.dense(0);
  layer.expectSize(0, 1, "as ragged images have");
  layer.accepts[1] = layer.accepts[2] = {.sparse = true, .anyWidth = true};
}

int64_t positive(int64_t value, std::string_view field) {
  require(value > 0, "{} is {}; expected 1 or more", field, value);
  return value;
}

ParameterSpec::Normal glorot(double fanIn, double fanOut) {
  return {0, std::sqrt(2 / (fanIn + fanOut))};
}

/// A step whose inputs are paired item by item.
template <class Memo>
class OnPairedItems : public LayerWith<Memo> {
 public:
  OnPairedItems(const Inference& layer, int64_t channels) : channels_(channels) {
    for (int i = 0; i < layer.inputCount(); ++i) names_.push_back(layer.inputName(i));
  }

  bool worksRowByRow() const final { return false; }
  Reach reach() const final { return Reach::Sample; }

 protected:
  /// The images whose sizes the last two inputs give.
  RaggedImages imagesOf(const Forward& call) const {
    const Argument& first = call.operands.front();
    for (size_t i = 1; i < names_.size(); ++i) {
      const Argument& other = call.operands[i];
      require(itemsOf(first).count() == itemsOf(other).count(),
              "'{}' has {} sequences and '{}' {}; expected as many in each", names_.front(),
              itemsOf(first).count(), names_[i], itemsOf(other).count());
      require(!first.subSequences || subSequenceStarts(first) == subSequenceStarts(other),
              "a sample has more sub-sequences in one of '{}' and '{}'; expected as many in each",
              names_.front(), names_[i]);
    }
    return {itemsOf(call.operands[names_.size() - 2]), itemsOf(call.operands[names_.size() - 1]),
            channels_};
  }

  /// The same, which input 0 must hold.
  RaggedImages inputImages(const Forward& call) const {
    RaggedImages images = imagesOf(call);
    const Ragged& given = itemsOf(call.operands.front());
    for (int64_t b = 0; b < given.count(); ++b) {
      require(given.length(b) == images.values.length(b),
              "image {} of '{}' has {} values; expected {} channels of {} x {}, the lengths in "
              "'{}' and '{}'",
              b, names_[0], given.length(b), channels_, images.heights.length(b),
              images.widths.length(b), names_[1], names_[2]);
    }
    return images;
  }

 private:
  int64_t channels_;
  std::vector<std::string> names_;
};

/// The operand's values as one column.
class AsColumn final : public ForwardOnlyLayer {
 public:
  Reach reach() const override { return Reach::Sample; }

  void forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    const std::span rows = itemsOf(input).offsets();
    std::vector<int64_t> offsets(rows.begin(), rows.end());
    for (int64_t& offset : offsets) offset *= input.width();
    call.output = groupedLike(input, packed(input.value).reshaped({input.value.size(), 1}),
                              Ragged(offsets).to(call.device()));
  }
};

/// The operands are x times the weight, and y.
class MatchMatrix final : public OnPairedItems<RowMatch> {
 public:
  static void infer(Inference& layer) {
    expectPairedSequences(layer);
    const int64_t size = layer.dense(0).size;
    layer.dense(1);
    layer.expectSize(1, size, fmt::format("as '{}' has", layer.inputName(0)));
    const int64_t cols =
        checkedProduct({positive(layer.config.channel_num(), "channel_num"), size});
    layer.weights[0] = ParameterSpec::matrix(size, cols, glorot(cols, 1.0 * size * size));
    layer.output.size = 1;
    layer.moreOutputs["u"] = layer.output;
  }

  static ValueId lower(const Inference& layer, Lowering& graph) {
    const ValueId u =
        graph.add(std::make_shared<MatrixProduct>(false), {graph.input(0), graph.weight(0)});
    graph.nameOutput("u", graph.add(std::make_shared<AsColumn>(), {u}));
    return graph.add(std::make_shared<MatchMatrix>(layer), {u, graph.input(1)});
  }

  explicit MatchMatrix(const Inference& layer) : OnPairedItems(layer, layer.config.channel_num()) {}

  RowMatch forward(Forward& call) const override {
    RowMatch match{imagesOf(call), call[0], call[1]};
    call.output = groupedLike(call.operands.front(), matchRows(match), match.images.values);
    return match;
  }

  void backward(const RowMatch& match, Backward& call) const override {
    matchRowsBackward(match, call.outputGradient, call.gradient(0), call.gradient(1));
  }
};

/// A zero for every `stride`-th row of each item.
class StridedLengths final : public ForwardOnlyLayer {
 public:
  explicit StridedLengths(int64_t stride) : stride_(stride) {}

  Reach reach() const override { return Reach::Sample; }

  void forward(Forward& call) const override {
    const Ragged items = everyNth(itemsOf(call.operands.front()), stride_);
    call.output =
        groupedLike(call.operands.front(), Tensor::zeros(call.device(), {items.rows(), 1}), items);
  }

 private:
  int64_t stride_;
};

/// Fills in the defaults, and drops the fields that have no meaning here.
void completeWindow(ConvConfig& conv, const std::string& layer) {
  ConvConfig read;
  read.set_channels(positive(conv.channels(), "channels"));
  read.set_filter_size(positive(conv.filter_size(), "filter_size"));
  read.set_filter_size_y(positive(
      conv.has_filter_size_y() ? conv.filter_size_y() : conv.filter_size(), "filter_size_y"));
  read.set_stride(positive(conv.has_stride() ? conv.stride() : 1, "stride"));
  read.set_stride_y(positive(conv.has_stride_y() ? conv.stride_y() : read.stride(), "stride_y"));
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  ConvConfig::GetReflection()->ListFields(conv, &fields);
  for (const auto* field : fields) {
    if (ConvConfig::GetReflection()->HasField(read, field)) continue;
    warnOnce(fmt::format("layer '{}': {} has no effect on var_conv_2d", layer, field->name()));
  }
  conv = read;
}

struct VarConvMemo {
  RaggedConvolution shape;
  Tensor input, weights;
};

class VarConv final : public OnPairedItems<VarConvMemo> {
 public:
  static void infer(Inference& layer) {
    inferImageInputs(layer);
    LayerConfig& config = layer.config;
    // The `conv` shorthand gives one to every input.
    for (const int input : {1, 2}) config.mutable_inputs(input)->clear_conv_conf();
    ConvConfig& conv = *config.mutable_inputs(0)->mutable_conv_conf();
    completeWindow(conv, config.name());
    const int64_t filters = positive(config.num_filters(), "num_filters");
    const int64_t taps =
        checkedProduct({conv.channels(), conv.filter_size_y(), conv.filter_size()});
    layer.weights[0] = ParameterSpec::matrix(filters, taps, glorot(taps, filters));
    layer.output.size = 1;
    layer.moreOutputs["row"] = layer.moreOutputs["col"] = layer.output;
  }

  static ValueId lower(const Inference& layer, Lowering& graph) {
    const ValueId output = lowerTo<VarConv>(layer, graph);
    const ConvConfig& conv = layer.config.inputs(0).conv_conf();
    const auto lengths = [&](int input, int64_t stride) {
      return graph.add(std::make_shared<StridedLengths>(stride), {graph.input(input)});
    };
    graph.nameOutput("row", lengths(1, conv.stride_y()));
    graph.nameOutput("col", lengths(2, conv.stride()));
    return output;
  }

  explicit VarConv(const Inference& layer)
      : OnPairedItems(layer, layer.config.inputs(0).conv_conf().channels()),
        filters_(layer.config.num_filters()) {
    const ConvConfig& conv = layer.config.inputs(0).conv_conf();
    window_ = {conv.filter_size_y(), conv.filter_size(), conv.stride_y(), conv.stride()};
  }

  VarConvMemo forward(Forward& call) const override {
    VarConvMemo memo{{inputImages(call), filters_, window_}, call[0], call[kWeight]};
    call.output =
        groupedLike(call.operands.front(), convolveRagged(memo.shape, memo.input, memo.weights),
                    memo.shape.out.values);
    return memo;
  }

  void backward(const VarConvMemo& memo, Backward& call) const override {
    const Tensor& g = call.outputGradient;
    if (call.wants(0)) convolveRaggedBackwardInput(memo.shape, g, memo.weights, call.gradient(0));
    if (call.wants(kWeight)) {
      convolveRaggedBackwardWeights(memo.shape, memo.input, g, call.gradient(kWeight));
    }
  }

 private:
  static constexpr int kWeight = 3;

  int64_t filters_;
  CentredWindow window_{};
};

class TopKAverage final : public OnPairedItems<TopMeans> {
 public:
  static void infer(Inference& layer) {
    inferImageInputs(layer);
    const LayerConfig& config = layer.config;
    require(!config.topks().empty(), "topks is empty; expected at least one number");
    for (const int64_t k : config.topks()) positive(k, "one of topks");
    layer.output.size =
        checkedProduct({positive(config.channel_num(), "channel_num"), config.topks_size()});
  }

  explicit TopKAverage(const Inference& layer)
      : OnPairedItems(layer, layer.config.channel_num()),
        ks_(layer.config.topks().begin(), layer.config.topks().end()) {}

  TopMeans forward(Forward& call) const override {
    const RaggedImages images = inputImages(call);
    call.output = call.operands[1].with(
        Tensor::empty(call.device(), {images.heights.rows(), images.channels * std::ssize(ks_)}));
    return averageLargest(images, call[0], ks_, call.output.value);
  }

  void backward(const TopMeans& taken, Backward& call) const override {
    if (call.wants(0)) averageLargestBackward(taken, call.outputGradient, call.gradient(0));
  }

 private:
  std::vector<int64_t> ks_;
};

const bool kMatchMatrix = registerLayer({
    .name = "match_matrix_tensor",
    .help = "Inputs: sequences x and y, of one size D. Each pair gives a [ragged image]"
            "(text-matching.md) of T = `channel_num` channels, with a row for each step of x and a "
            "column for each of y. The weight w is [D, T D], and channel t is x w[t] y', where "
            "w[t] is D of its columns. The further output `u` is x w as one column, and passes no "
            "gradient back.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"channel_num"},
    .hasActivation = true,
    .infer = MatchMatrix::infer,
    .lower = MatchMatrix::lower,
});

const bool kVarConv = registerLayer({
    .name = "var_conv_2d",
    .help = "Inputs: [ragged images](text-matching.md), and sequences as long as they are high and "
            "wide. Convolves each with `num_filters` filters, stored as [filter][channel][y][x]. "
            "The first input has `conv_conf { channels, filter_size, stride (1) }`, with `_y` "
            "twins. A filter of length k starts k / 2 pixels, rounded down, before its own, and "
            "reads 0 past the edges. Height and width are divided by the strides, rounding up; "
            "the further outputs `row` and `col` are zeros in sequences of those lengths.",
    .fewestInputs = 3,
    .mostInputs = 3,
    .fields = {"conv_conf", "num_filters"},
    .hasActivation = true,
    .infer = VarConv::infer,
    .lower = VarConv::lower,
});

const bool kTopKAverage = registerLayer({
    .name = "sequence_topk_avg_pooling",
    .help = "Inputs: [ragged images](text-matching.md) of `channel_num` channels, and sequences as "
            "long as they are high and wide. Each row of an image gives a step that holds, for "
            "each channel and then each k of `topks`, the sum of its k largest values over k, "
            "even if it has fewer. Of equal values the leftmost is taken first.",
    .fewestInputs = 3,
    .mostInputs = 3,
    .fields = {"channel_num", "topks"},
    .hasActivation = true,
    .infer = TopKAverage::infer,
    .lower = lowerTo<TopKAverage>,
});

}  // namespace
}  // namespace paddle
