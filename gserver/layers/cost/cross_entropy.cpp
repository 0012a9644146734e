#include "gserver/layers/cost/cross_entropy.h"

namespace paddle {
namespace {

using E = const Expr&;

void inferCrossEntropy(Inference& layer) {
  inferCost(layer);
  layer.expectIds(kLabel);
}

const bool kRegistered = registerLayer({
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
