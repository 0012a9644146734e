// Layers that turn each stretch of a sequence into one row.

#include "gserver/layers/sequence/pooling.h"

#include <cmath>

#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/whole_batch.h"
#include "math/segments.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// Returns `describe(first row, length)` for each stretch, on the device.
template <class Describe>
Tensor forEachStretch(const Ragged& stretches, Device& device, const Describe& describe) {
  const auto offsets = stretches.offsets();
  std::vector<decltype(describe(0, 0))> values;
  values.reserve(stretches.count());
  for (int64_t i = 0; i < stretches.count(); ++i) {
    values.push_back(describe(offsets[i], offsets[i + 1] - offsets[i]));
  }
  return Tensor::of(values).to(device);
}

/// The memo is the winning rows.
class MaxPooling : public LayerWith<Tensor> {
 public:
  explicit MaxPooling(const LayerConfig& config)
      : cutter_(config), givesRows_(config.output_max_index()) {}

  bool hasGradient() const override { return !givesRows_; }
  Reach reach() const override { return givesRows_ ? Reach::Batch : Reach::Sample; }

  Tensor forward(Forward& call) const override {
    const Stretches stretches = cutter_.cut(call.operands.front());
    const SegmentMaxima maxima = maxOfSegments(call[0], stretches.rows);
    call.output = {givesRows_ ? rowsAsFloats(maxima.rows) : maxima.values, stretches.sequences};
    return maxima.rows;
  }

  void backward(const Tensor& rows, Backward& call) const override {
    addAtMaxima(call.outputGradient, rows, call.gradients[0]->sum());
  }

 private:
  StretchCutter cutter_;
  bool givesRows_;
};

/// With `output_max_index`, which counts rows from the start of the batch.
class RowsOfMaxima final : public MaxPooling, public NeedsWholeBatch {
 public:
  using MaxPooling::MaxPooling;
};

void inferMax(Inference& layer) {
  StretchCutter::infer(layer);
  const LayerConfig& config = layer.config;
  if (!config.output_max_index()) return;
  const bool isLinear = config.active_type().empty() || config.active_type() == "linear";
  require(isLinear && config.drop_rate() == 0,
          "output_max_index gives row numbers; expected no activation and no dropout");
  if (config.has_bias_parameter_name()) {
    warnOnce(fmt::format("layer '{}' (max): with output_max_index its bias has no effect",
                         config.name()));
  }
}

ValueId lowerMax(const Inference& layer, Lowering& graph) {
  if (layer.config.output_max_index()) {
    return graph.add(std::make_shared<RowsOfMaxima>(layer.config), {graph.input(0)});
  }
  const ValueId maxima = graph.add(std::make_shared<MaxPooling>(layer.config), {graph.input(0)});
  const auto bias = graph.bias();
  if (!bias) return maxima;
  return graph.add(std::make_shared<Elementwise>(ElementwiseRule::bias(layer.output.size)),
                   {maxima, *bias});
}

AveragePooling::Strategy strategyNamed(const std::string& name) {
  if (name == "average") return AveragePooling::Strategy::Average;
  if (name == "squarerootn") return AveragePooling::Strategy::SquareRootN;
  if (name == "sum") return AveragePooling::Strategy::Sum;
  fail("average_strategy is '{}'; expected average, sum or squarerootn", name);
}

void divide(const Tensor& rows, const Tensor& divisors) {
  static const Formula kQuotient =
      Formula::of([](const Expr& x, const Expr& divisor) { return x / divisor; });
  map(kQuotient, {rows, perRow(divisors)}, {rows});
}

/// The memo is the chosen rows, with -1 for an empty stretch.
class EndOfStretch final : public LayerWith<Tensor> {
 public:
  explicit EndOfStretch(const Inference& layer)
      : takesFirst_(layer.config.select_first()),
        cutter_(layer.config,
                takesFirst_ ? StretchCutter::From::Back : StretchCutter::From::Front) {}

  Reach reach() const override { return Reach::Sample; }

  Tensor forward(Forward& call) const override {
    const Stretches stretches = cutter_.cut(call.operands.front());
    Tensor rows = forEachStretch(stretches.rows, call.device(),
                                 [&](int64_t first, int64_t length) -> int64_t {
                                   if (length == 0) return -1;
                                   return takesFirst_ ? first : first + length - 1;
                                 });
    call.output = {Tensor::empty(call.device(), {rows.rows(), call[0].cols()}),
                   stretches.sequences};
    gatherRows(call[0], rows, call.output.value);
    return rows;
  }

  void backward(const Tensor& rows, Backward& call) const override {
    scatterAddRows(call.outputGradient, rows, call.gradients[0]->sum());
  }

 private:
  bool takesFirst_;
  StretchCutter cutter_;
};

constexpr std::string_view kStretchHelp =
    " A stretch is a whole sample; with `trans_type: \"seq\"`, a sub-sequence; or with a positive "
    "`seq_pool_stride`, a window of that many rows, the last of which may be short. The output of "
    "those two is a sequence. An empty stretch gives zeros.";

std::string helpWithStretches(std::string help) { return help += kStretchHelp; }

const bool kMax = registerLayer({
    .name = "max",
    .help = helpWithStretches(
        "The largest value of each column in each stretch of a sequence; the first of equals gets "
        "the gradient. `output_max_index` gives its row in the batch instead, with no bias and no "
        "gradient."),
    .fields = {"trans_type", "seq_pool_stride", "output_max_index"},
    .bias = LayerType::Bias::OnRequest,
    .addsOwnBias = true,
    .hasActivation = true,
    .infer = inferMax,
    .lower = lowerMax,
});

const bool kAverage = registerLayer({
    .name = "average",
    .help = helpWithStretches(
        "The sum of the n rows in each stretch of a sequence, over what `average_strategy` says: n "
        "for `average` (the default), sqrt(n) for `squarerootn`, 1 for `sum`."),
    .fields = {"trans_type", "seq_pool_stride", "average_strategy"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = AveragePooling::infer,
    .lower = lowerTo<AveragePooling>,
});

const bool kEnd = registerLayer({
    .name = "seqlastins",
    .help = helpWithStretches(
        "The last row of each stretch of a sequence. `select_first` takes the first row, and "
        "counts windows from the sequence's end."),
    .fields = {"trans_type", "seq_pool_stride", "select_first"},
    .bias = LayerType::Bias::OnRequest,
    .hasActivation = true,
    .infer = StretchCutter::infer,
    .lower = lowerTo<EndOfStretch>,
});

}  // namespace

void AveragePooling::infer(Inference& layer) {
  StretchCutter::infer(layer);
  if (!layer.config.has_average_strategy()) layer.config.set_average_strategy("average");
  strategyNamed(layer.config.average_strategy());
}

AveragePooling::AveragePooling(const Inference& layer)
    : cutter_(layer.config), strategy_(strategyNamed(layer.config.average_strategy())) {}

AverageMemo AveragePooling::forward(Forward& call) const {
  const Stretches stretches = cutter_.cut(call.operands.front());
  call.output = {sumSegments(call[0], stretches.rows), stretches.sequences};
  if (strategy_ == Strategy::Sum) return {stretches.rows};
  const Tensor divisors =
      forEachStretch(stretches.rows, call.device(), [&](int64_t /*first*/, int64_t length) {
        const auto count = static_cast<float>(std::max<int64_t>(1, length));
        return strategy_ == Strategy::Average ? count : std::sqrt(count);
      });
  divide(call.output.value, divisors);
  return {stretches.rows, divisors};
}

void AveragePooling::backward(const AverageMemo& memo, Backward& call) const {
  if (memo.divisors) divide(call.outputGradient, memo.divisors);
  spreadOverSegments(call.outputGradient, memo.stretches, call.gradient(0));
}

}  // namespace paddle
