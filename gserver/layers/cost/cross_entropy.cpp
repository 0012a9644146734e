#include "gserver/layers/cost/cross_entropy.h"

#include <cmath>

namespace paddle {
namespace {

using E = const Expr&;

void inferCrossEntropy(Inference& layer) {
  inferCost(layer);
  acceptAnyWidth(layer, kPrediction);
  layer.expectIds(kLabel);
}

struct SelfNormMemo {
  Tensor scores;
  Tensor labels;
  Tensor totals;
  Operand weight;
};

/// Normalises the scores itself, and penalises a total far from 1, so that a trained model can do
/// without the total.
class SelfNormCrossEntropy final : public Cost<SelfNormMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  static void infer(Inference& layer) {
    inferCrossEntropy(layer);
    require(std::isfinite(layer.config.softmax_selfnorm_alpha()),
            "softmax_selfnorm_alpha is {}; expected a finite number",
            layer.config.softmax_selfnorm_alpha());
  }

  explicit SelfNormCrossEntropy(const Inference& layer)
      : Cost(layer), alpha_(static_cast<float>(layer.config.softmax_selfnorm_alpha())) {}

  SelfNormMemo forward(Forward& call) const override {
    static const Formula kScore = Formula::of([](E score) { return score; });
    static const Formula kCost = Formula::of([](E score, E total, E weight, E alpha) {
      return weight * (log(total) - log(score) + alpha * square(log(total)));
    });
    const Tensor& scores = call[kPrediction];
    SelfNormMemo memo{scores, call[kLabel], Tensor::empty(call.device(), {scores.rows(), 1}),
                      weightOf(call)};
    map(kScore, {scores}, {sumPerRow(memo.totals)});
    map(kCost, {gatherColumns(scores, memo.labels), memo.totals, memo.weight, alpha_},
        {call.newOutput(1)});
    return memo;
  }

  void backward(const SelfNormMemo& memo, Backward& call) const override {
    static const Formula kSlopes = Formula::of([](E score, E total, E weight, E alpha, E coeff) {
      const Expr scale = coeff * weight;
      return std::vector{-scale / score, scale * (1 + 2 * alpha * log(total)) / total};
    });
    static const Formula kSpread = Formula::of([](E slope) { return slope; });
    if (!call.wants(kPrediction)) return;
    const Tensor atLabel = gatherColumns(memo.scores, memo.labels);
    const Tensor everywhere = Tensor::empty(atLabel.device(), atLabel.shape());
    map(kSlopes, {atLabel, memo.totals, memo.weight, alpha_, coeff()}, {atLabel, everywhere});
    const Target gradient = call.gradient(kPrediction);
    map(kSpread, {perRow(everywhere)}, {gradient});
    scatterAddColumns(atLabel, memo.labels, gradient.tensor);
  }

 private:
  float alpha_;
};

const bool kCrossEntropyRegistered = registerLayer({
    .name = "multi-class-cross-entropy",
    .help = "Inputs: probabilities p, ids t, and perhaps a weight. The cost is -ln p[t].",
    .aliases = {"cross_entropy"},
    .fewestInputs = 2,
    .mostInputs = 3,
    .fields = {"coeff"},
    .role = LayerType::Role::Cost,
    .infer = inferCrossEntropy,
    .lower = lowerTo<CrossEntropy>,
});

const bool kSelfNormRegistered = registerLayer({
    .name = "multi_class_cross_entropy_with_selfnorm",
    .help = "Inputs: positive scores s, ids t, and perhaps a weight. With Z the sum of a row's "
            "scores, the cost is -ln(s[t] / Z) + a (ln Z)^2, where a is `softmax_selfnorm_alpha` "
            "(0.1).",
    .fewestInputs = 2,
    .mostInputs = 3,
    .fields = {"coeff", "softmax_selfnorm_alpha"},
    .role = LayerType::Role::Cost,
    .infer = SelfNormCrossEntropy::infer,
    .lower = lowerTo<SelfNormCrossEntropy>,
});

}  // namespace

CrossEntropyMemo CrossEntropy::forward(Forward& call) const {
  static const Formula kCost = Formula::of([](E p, E weight) { return 0 - weight * log(p); });
  CrossEntropyMemo memo{call[kPrediction], call[kLabel], weightOf(call)};
  map(kCost, {gatherColumns(memo.probabilities, memo.labels), memo.weight}, {call.newOutput(1)});
  return memo;
}

void CrossEntropy::backward(const CrossEntropyMemo& memo, Backward& call) const {
  static const Formula kSlope =
      Formula::of([](E p, E weight, E scale) { return scale * weight / p; });
  if (!call.wants(kPrediction)) return;
  const Tensor slopes = gatherColumns(memo.probabilities, memo.labels);
  map(kSlope, {slopes, memo.weight, -coeff()}, {slopes});
  scatterAddColumns(slopes, memo.labels, call.gradients[kPrediction]->sum());
}

}  // namespace paddle
