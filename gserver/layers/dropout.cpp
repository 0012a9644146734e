#include "gserver/layers/dropout.h"

#include "math/primitives.h"
#include "math/row_moves.h"

namespace paddle {

using E = const Expr&;

Tensor Dropout::forward(Forward& call) const {
  const Tensor& output = call.outputOver(0);
  if (call.pass == PassType::Test) {
    scale(call[0], output);
    return {};
  }
  Tensor draws = drawsFor(output, call);
  mask(call[0], draws, output);
  return draws;
}

void Dropout::backward(const Tensor& draws, Backward& call) const {
  const Target gradient = call.gradientOverOutput(0);
  draws ? mask(call.outputGradient, draws, gradient) : scale(call.outputGradient, gradient);
}

void Dropout::scale(const Tensor& values, const Target& result) const {
  static const Formula kScaled = Formula::of([](E x, E factor) { return x * factor; });
  map(kScaled, {values, 1 - rate_}, {result});
}

/// Drawn in planar order, so that the same values are dropped under any plan.
Tensor Dropout::drawsFor(const Tensor& output, const Forward& call) const {
  Tensor planar = Tensor::empty(output.device(), output.shape());
  const StepRows* step = call.stepRows;
  if (step != nullptr && hasRowForEachSample_ && step->numbers.size() == output.rows()) {
    takeUniformRows(step->random.fork(name_), step->numbers, planar);
  } else {
    fillUniform(planar, call.random.fork(name_));
  }
  const Channels layout = call.layouts.in;
  if (layout.block == 1) return planar;
  Tensor draws = Tensor::empty(output.device(), output.shape());
  relayout(planar, {layout.count, 1}, draws, layout);
  return draws;
}

void Dropout::mask(const Tensor& values, const Tensor& draws, const Target& result) const {
  static const Formula kMasked =
      Formula::of([](E x, E draw, E rate) { return ifPositive(draw - rate, x, 0); });
  map(kMasked, {values, draws, rate_}, {result});
}

}  // namespace paddle
