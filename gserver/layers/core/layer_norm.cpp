#include "gserver/layers/definition.h"
#include "gserver/layers/elementwise.h"

namespace paddle {
namespace {

using E = const Expr&;

struct LayerNormMemo {
  Tensor x, scale;
  Tensor mean, inverseDeviation;  ///< of each row
};

class LayerNorm final : public LayerWith<LayerNormMemo> {
 public:
  static void infer(Inference& layer) {
    require(static_cast<float>(layer.config.epsilon()) > 0, "epsilon is {}; expected more than 0",
            layer.config.epsilon());
    const ValueShape& input = layer.dense(kInput);
    layer.output = {input.size,  input.channels,          input.height,
                    input.width, ValueShape::Kind::Dense, input.sequenceLevels};
    layer.output.depth = input.depth;
    layer.weights[0] = ParameterSpec::matrix(1, input.size, {{1, 0}});
  }

  explicit LayerNorm(const Inference& layer)
      : epsilon_(static_cast<float>(layer.config.epsilon())),
        size_(static_cast<float>(layer.output.size)),
        hasBias_(layer.config.has_bias_parameter_name()) {}

  Reach reach() const override { return Reach::Row; }

  LayerNormMemo forward(Forward& call) const override {
    static const Formula kOutput = Formula::of([](E x, E mean, E inverse, E scale, E bias) {
      return (x - mean) * inverse * scale + bias;
    });
    const Tensor& y =
        call.expectsBackward ? call.newOutput(call[kInput].cols()) : call.outputOver(kInput);
    LayerNormMemo memo = measure(call[kInput], call[kScale]);
    map(kOutput,
        {memo.x, perRow(memo.mean), perRow(memo.inverseDeviation), perChannel(memo.scale),
         hasBias_ ? perChannel(call[kBias]) : Operand(0.F)},
        {y});
    return memo;
  }

  /// With n the normalised input and h its gradient, dx = (h - mean(h) - n mean(h n)) / deviation.
  void backward(const LayerNormMemo& memo, Backward& call) const override {
    static const Formula kSums = Formula::of([](E x, E mean, E inverse, E scale, E g) {
      const Expr ofScale = g * ((x - mean) * inverse);
      return Exprs{g * scale, ofScale * scale, ofScale, g};
    });
    static const Formula kInputGradient =
        Formula::of([](E x, E mean, E inverse, E scale, E g, E sum, E moment, E minusShare) {
          return (((x - mean) * inverse * moment + sum) * minusShare + g * scale) * inverse;
        });
    const Target ofInput = call.gradientOverOutput(kInput);
    const Tensor sum = oneForEachRow(memo.x);
    const Tensor moment = oneForEachRow(memo.x);
    std::vector<Operand> operands = {memo.x, perRow(memo.mean), perRow(memo.inverseDeviation),
                                     perChannel(memo.scale), call.outputGradient};
    map(kSums, operands,
        {sumPerRow(sum), sumPerRow(moment), sumPerChannel(call.gradient(kScale)),
         sumPerChannel(hasBias_ ? call.gradient(kBias) : Target())});
    if (!ofInput) return;
    operands.insert(operands.end(), {perRow(sum), perRow(moment), -1 / size_});
    map(kInputGradient, operands, {ofInput});
  }

 private:
  enum { kInput, kScale, kBias };

  static Tensor oneForEachRow(const Tensor& x) { return Tensor::empty(x.device(), {x.rows(), 1}); }

  /// Two passes, since the squares of the values themselves cancel when the mean is far from 0.
  LayerNormMemo measure(const Tensor& x, const Tensor& scale) const {
    static const Formula kShare = Formula::of([](E x, E share) { return x * share; });
    static const Formula kSquares = Formula::of([](E x, E mean) { return square(x - mean); });
    static const Formula kInverse = Formula::of(
        [](E squares, E size, E epsilon) { return 1 / sqrt(squares / size + epsilon); });
    const Tensor mean = oneForEachRow(x);
    const Tensor spread = oneForEachRow(x);
    map(kShare, {x, 1 / size_}, {sumPerRow(mean)});
    map(kSquares, {x, perRow(mean)}, {sumPerRow(spread)});
    map(kInverse, {spread, size_, epsilon_}, {spread});
    return {x, scale, mean, spread};
  }

  float epsilon_, size_;
  bool hasBias_;
};

const bool kLayerNormRegistered = registerLayer({
    .name = "layer_norm",
    .help = "Each row, less its mean, over sqrt(its variance + `epsilon`), times a scale for each "
            "column. The scale starts at 1, and `epsilon` is 1e-5 by default.",
    .fields = {"epsilon"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .hasActivation = true,
    .infer = LayerNorm::infer,
    .lower = lowerTo<LayerNorm>,
});

}  // namespace
}  // namespace paddle
