#include "gserver/layers/image/batch_norm.h"

#include "gserver/layers/definition.h"

namespace paddle {
namespace {

using E = const Expr&;

/// The operands of the formulas: these, the tail's others, the output y and its gradient g.
enum FormulaOperand { kX, kMean, kGain, kFirstOfTail };

Expr centred() { return Expr::input(kX) - Expr::input(kMean); }

Exprs tailOperands(const ElementwiseRule& tail) {
  Exprs operands = Expr::inputs(kFirstOfTail, tail.operandCount() - 1);
  operands.insert(operands.begin(), centred() * Expr::input(kGain));
  return operands;
}

/// Such an output costs less to work out again than to read, and need not be kept.
bool isCheap(const ElementwiseRule& tail) {
  return tail.name == "identity relu" || tail.name == "identity bias relu";
}

/// The gradient h before the tail, to store and to sum; h (x - mean), to sum; the tail's others.
Exprs tailBackward(const ElementwiseRule& tail) {
  const int y = kFirstOfTail + tail.operandCount() - 1;
  const Exprs operands = tailOperands(tail);
  const Expr output = isCheap(tail) ? tail.value(operands) : Expr::input(y);
  Exprs results = tail.gradients(operands, output, Expr::input(y + 1));
  const Expr h = results.front();
  results.insert(results.begin() + 1, {h, h * centred()});
  return results;
}

Tensor oneForEach(Channels channels, Device& device) {
  return Tensor::empty(device, {1, channels.count});
}

float reciprocalCount(const Tensor& x, Channels channels) {
  return static_cast<float>(channels.count) / static_cast<float>(std::max<int64_t>(1, x.size()));
}

struct Statistics {
  Tensor mean;
  Tensor variance;
};

/// One pass over the batch. Sums of squares cancel badly when the mean is far from 0, so they are
/// taken around the first row's mean.
Statistics statisticsOf(const Tensor& x, Channels channels) {
  static const Formula kScaled = Formula::of([](E x, E factor) { return x * factor; });
  static const Formula kMoments = Formula::of([](E x, E origin) {
    return Exprs{x - origin, square(x - origin)};
  });
  static const Formula kStatistics = Formula::of([](E sum, E squares, E origin, E share) {
    return Exprs{sum * share + origin, max(squares * share - square(sum * share), 0)};
  });
  const Tensor origin = oneForEach(channels, x.device());
  const Tensor firstRow = x.rowRange(0, 1);
  map(kScaled, {firstRow, reciprocalCount(firstRow, channels)}, {sumPerChannel(origin)}, channels);
  Tensor first = oneForEach(channels, x.device());
  Tensor second = oneForEach(channels, x.device());
  map(kMoments, {x, perChannel(origin)}, {sumPerChannel(first), sumPerChannel(second)}, channels);
  map(kStatistics, {first, second, origin, reciprocalCount(x, channels)}, {first, second});
  return {first, second};
}

void moveStatistic(Forward& call, int operand, const Tensor& ofBatch, float kept) {
  static const Formula kMoved =
      Formula::of([](E batch, E moving, E kept) { return kept * moving + (1 - kept) * batch; });
  const Tensor moved = Tensor::empty(call.device(), ofBatch.shape());
  map(kMoved, {ofBatch, call[operand], kept}, {moved});
  call.statistics.emplace_back(operand, moved);
}

/// The original lists the input three times, once for each of the scale and the two statistics.
void inferBatchNorm(Inference& layer) {
  LayerConfig& config = layer.config;
  for (int i = 1; i < 3; ++i) {
    if (i == config.inputs_size()) config.add_inputs()->set_input_layer_name(layer.inputName(0));
    require(layer.inputName(i) == layer.inputName(0),
            "it has the inputs '{}' and '{}'; expected one layer", layer.inputName(0),
            layer.inputName(i));
  }
  require(config.epsilon() > 0, "epsilon is {}; expected more than 0", config.epsilon());
  require(config.moving_average_fraction() >= 0 && config.moving_average_fraction() <= 1,
          "moving_average_fraction is {}; expected 0 to 1", config.moving_average_fraction());

  const ValueShape& input = layer.dense(0);
  ImageConfig& image = *config.mutable_inputs(0)->mutable_image_conf();
  if (image.channels() == 0) image.set_channels(input.channels > 0 ? input.channels : input.size);
  const int64_t channels = image.channels();
  require(input.size % channels == 0,
          "input '{}' has size {}; expected a multiple of its {} channels", layer.inputName(0),
          input.size, channels);

  layer.output = {input.size,          channels, input.height, input.width, ValueShape::Kind::Dense,
                  input.sequenceLevels};
  // Given more channels than the input has, it has taken each plane for one.
  if (input.size / channels != input.height * input.width) layer.output.depth = input.depth;
  const ParameterSpec statistic{channels, {1, channels}, {{0, 0}}, true};

  layer.weights = {ParameterSpec{.size = channels, .initial = {{1, 0}}}, statistic, statistic};
  layer.bias = ParameterSpec::matrix(1, channels, {{0, 0}});
}

template <bool kIsFrozen>
ValueId lowerBatchNorm(const Inference& layer, Lowering& graph) {
  const LayerConfig& config = layer.config;
  const BatchNorm::Options options{layer.output.channels, static_cast<float>(config.epsilon()),
                                   static_cast<float>(config.moving_average_fraction()),
                                   config.has_use_global_stats() && !config.use_global_stats(),
                                   kIsFrozen};
  return graph.add(std::make_shared<BatchNorm>(options, ElementwiseRule::identity()),
                   {graph.input(0), graph.weight(0), graph.weight(1), graph.weight(2)});
}

bool registerBatchNorms() {
  LayerType type{
      .name = "batch_norm",
      .help =
          "Each channel, less its mean, over its deviation, times a scale. Training uses the "
          "batch's statistics, and testing the moving ones.",
      .aliases = {"cudnn_batch_norm", "mkldnn_batch_norm"},
      .mostInputs = 3,
      .fields = {"image_conf", "epsilon", "moving_average_fraction", "use_global_stats"},
      .bias = LayerType::Bias::ByDefault,
      .hasActivation = true,
      .infer = inferBatchNorm,
      .lower = lowerBatchNorm<false>,
  };
  registerLayer(type);
  type.name = "frozen_batch_norm";
  type.help =
      "What `freeze` makes of `batch_norm`: training too uses the stored statistics, and leaves "
      "them as they are.";
  type.aliases = {};
  type.lower = lowerBatchNorm<true>;
  return registerLayer(type);
}

const bool kBatchNormRegistered = registerBatchNorms();

}  // namespace

BatchNorm::BatchNorm(const Options& options, ElementwiseRule tail)
    : options_(options),
      tail_(std::move(tail)),
      normalize_({tail_.value(tailOperands(tail_))}),
      tailBackward_(tailBackward(tail_)) {}

BatchNormMemo BatchNorm::forward(Forward& call) const {
  static const Formula kFactors = Formula::of([](E variance, E scale, E epsilon) {
    const Expr inverse = 1 / sqrt(max(variance, 0) + epsilon);
    return Exprs{inverse, scale * inverse};
  });
  const Tensor& x = call[kInput];
  const Tensor& y = call.expectsBackward ? call.newOutput(x.cols()) : call.outputOver(kInput);
  const Channels channels{options_.channels, call.layouts.in.block};

  Statistics statistics{call[kMovingMean], call[kMovingVariance]};
  const bool usesBatch =
      call.pass == PassType::Test ? options_.testsWithBatchStatistics : !options_.isFrozen;
  if (usesBatch && x.rows() > 0) statistics = statisticsOf(x, channels);
  if (call.pass == PassType::Train && usesBatch) {
    moveStatistic(call, kMovingMean, statistics.mean, options_.keptFraction);
    moveStatistic(call, kMovingVariance, statistics.variance, options_.keptFraction);
  }
  const Tensor inverse = oneForEach(channels, call.device());
  const Tensor gain = oneForEach(channels, call.device());
  map(kFactors, {statistics.variance, call[kScale], options_.epsilon}, {inverse, gain});

  std::vector<Operand> operands = {x, perChannel(statistics.mean), perChannel(gain)};
  for (int i = 1; i < tail_.operandCount(); ++i) {
    operands.emplace_back(call[kOwnOperands + i - 1], tail_.operands[i]);
  }
  map(normalize_, operands, {y}, channels);
  if (tail_.leader != 0)
    call.output = call.operands[kOwnOperands + tail_.leader - 1].with(Tensor(y));

  operands.emplace_back(y);
  for (int i = kFirstOfTail; i < std::ssize(operands); ++i) {
    if (!tailBackward_.reads(i)) operands[i].tensor = {};
  }
  return {std::move(operands), inverse, usesBatch};
}

bool BatchNorm::canRepeatOutput() const { return isCheap(tail_); }

Tensor BatchNorm::outputAgain(const BatchNormMemo& memo, Channels layout) const {
  const Tensor& x = memo.operands[kX].tensor;
  Tensor y = Tensor::empty(x.device(), x.shape());
  map(normalize_, memo.operands, {y}, {options_.channels, layout.block});
  return y;
}

void BatchNorm::backward(const BatchNormMemo& memo, Backward& call) const {
  // dx = gain (h - mean(h) - (x - mean) mean(h (x - mean)) / variance), as a line in h and x.
  static const Formula kLine = Formula::of([](E sum, E moment, E gain, E inverse, E share) {
    return Exprs{-gain * sum * share, -gain * moment * share * square(inverse), moment * inverse};
  });
  static const Formula kInputGradient =
      Formula::of([](E x, E mean, E gain, E h, E offset, E slope) {
        return gain * h + (slope * (x - mean) + offset);
      });
  Device& device = call.outputGradient.device();
  const Channels channels{options_.channels, call.layouts.in.block};
  const Tensor& x = memo.operands[kX].tensor;
  const Tensor offset = oneForEach(channels, device);
  const Tensor slope = oneForEach(channels, device);

  // h takes the place of the output's gradient.
  {
    std::vector<Operand> operands = memo.operands;
    operands.emplace_back(call.outputGradient);
    std::vector<Result> results = {call.outputGradient, sumPerChannel(offset),
                                   sumPerChannel(slope)};
    for (int i = 1; i < tail_.operandCount(); ++i) {
      results.emplace_back(call.gradient(kOwnOperands + i - 1), tail_.operands[i]);
    }
    map(tailBackward_, operands, results, channels);
  }
  const float shareInStatistics = memo.usedBatch ? reciprocalCount(x, channels) : 0;
  map(kLine, {offset, slope, memo.operands[kGain].tensor, memo.inverseDeviation, shareInStatistics},
      {offset, slope, call.gradient(kScale)});
  if (!call.wants(kInput)) return;
  const Target gradient = call.gradientOverOutput(kInput);
  map(kInputGradient,
      {x, memo.operands[kMean], memo.operands[kGain], call.outputGradient, perChannel(offset),
       perChannel(slope)},
      {gradient}, channels);
}

}  // namespace paddle
