// Layers that treat each value by itself, with weights that go by its column.

#include "gserver/layers/core/column_weights.h"

#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"
#include "gserver/layers/weights_first.h"

namespace paddle {
namespace {

using E = const Expr&;

void inferScaleShift(Inference& layer) {
  layer.output.size = layer.dense(0).size;
  layer.weights[0] = ParameterSpec::matrix(1, 1);
  layer.bias = ParameterSpec::matrix(1, 1, {{0, 0}});
}

ValueId lowerScaleShift(const Inference& /*layer*/, Lowering& graph) {
  return graph.add(withWeightsFirst(makeScaling(1)), {graph.input(0), graph.weight(0)});
}

const bool kScaleShiftRegistered = registerLayer({
    .name = "scale_shift",
    .help = "w x + b, where the weight w and the bias b are single numbers.",
    .bias = LayerType::Bias::ByDefault,
    .infer = inferScaleShift,
    .lower = lowerScaleShift,
});

void inferPrelu(Inference& layer) {
  const ValueShape& input = layer.dense(0);
  if (!layer.config.has_partial_sum()) layer.config.set_partial_sum(1);
  const int64_t together = layer.config.partial_sum();
  require(together > 0 && input.size % together == 0,
          "partial_sum is {}; expected a divisor of the input's size, {}", together, input.size);
  layer.output.size = input.size;
  layer.output.channels = input.channels;
  layer.output.height = input.height;
  layer.output.width = input.width;
  layer.output.depth = input.depth;
  layer.weights[0] = ParameterSpec::matrix(1, input.size / together, {{0.25, 0}});
}

ValueId lowerPrelu(const Inference& layer, Lowering& graph) {
  const ElementwiseRule rule{
      .name = "prelu",
      .operands = {Spread::Element, Spread::Channel},
      .value = [](const Exprs& x) { return ifPositive(x[0], x[0], x[1] * x[0]); },
      .gradients =
          [](const Exprs& x, E /*y*/, E g) {
            return Exprs{ifPositive(x[0], g, g * x[1]), g * min(x[0], 0)};
          },
      .channels = layer.weights[0]->size,
  };
  return graph.add(std::make_shared<Elementwise>(rule), {graph.input(0), graph.weight(0)});
}

const bool kPreluRegistered = registerLayer({
    .name = "prelu",
    .help = "x where it is positive, else w x. Each run of `partial_sum` columns (default 1) has "
            "its own slope w, which starts at 0.25.",
    .fields = {"partial_sum"},
    .infer = inferPrelu,
    .lower = lowerPrelu,
});

/// Shifts and scales each column by rows of the statistics. The memo is the row of factors.
class DataNorm final : public LayerWith<Tensor> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    strategyOf(layer.config);
    layer.output.size = layer.dense(0).size;
    layer.weights[0] = ParameterSpec::matrix(kRows, layer.output.size);
    layer.weights[0]->isStatistic = true;
  }

  explicit DataNorm(const Inference& layer) : strategy_(strategyOf(layer.config)) {}

  Tensor forward(Forward& call) const override {
    static const Formula kNormal =
        Formula::of([](E x, E origin, E factor) { return (x - origin) * factor; });
    const auto row = [&](Row index) { return call[1].rowRange(index, index + 1); };
    const Operand origin = strategy_.origin ? perChannel(row(*strategy_.origin)) : Operand(0.F);
    const Tensor& output = call.outputOver(0);
    map(kNormal, {call[0], origin, perChannel(row(strategy_.factor))}, {output});
    return row(strategy_.factor);
  }

  void backward(const Tensor& factors, Backward& call) const override {
    static const Formula kScaled = Formula::of([](E g, E factor) { return g * factor; });
    const Target gradient = call.gradientOverOutput(0);
    map(kScaled, {call.outputGradient, perChannel(factors)}, {gradient});
  }

 private:
  enum Row { kMinimum, kInverseRange, kMean, kInverseDeviation, kInversePowerOfTen, kRows };

  struct Strategy {
    std::optional<Row> origin;
    Row factor;
  };

  static Strategy strategyOf(const LayerConfig& config) {
    const std::string& name = config.data_norm_strategy();
    if (name.empty() || name == "z-score") return {kMean, kInverseDeviation};
    if (name == "min-max") return {kMinimum, kInverseRange};
    require(name == "decimal-scaling",
            "data_norm_strategy is '{}'; expected z-score, min-max or decimal-scaling", name);
    return {std::nullopt, kInversePowerOfTen};
  }

  Strategy strategy_;
};

const bool kDataNormRegistered = registerLayer({
    .name = "data_norm",
    .help = "Normalises each column by a static parameter, [5, size], which you compute and load. "
            "Its rows are min, 1 / (max - min), mean, 1 / std and 1 / 10^j. `data_norm_strategy` "
            "is `z-score` (the default) for (x - mean) / std, `min-max` for (x - min) / (max - "
            "min), or `decimal-scaling` for x / 10^j.",
    .fields = {"data_norm_strategy"},
    .infer = DataNorm::infer,
    .lower = lowerTo<DataNorm>,
});

}  // namespace

LayerPtr makeScaling(int64_t groups) {
  return std::make_shared<Elementwise>(ElementwiseRule{
      .name = "scale",
      .operands = {Spread::Element, Spread::Channel},
      .value = [](const Exprs& x) { return x[0] * x[1]; },
      .gradients =
          [](const Exprs& x, E /*y*/, E g) {
            return Exprs{g * x[1], g * x[0]};
          },
      .channels = groups,
  });
}

}  // namespace paddle
