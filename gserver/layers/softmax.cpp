#include "gserver/layers/softmax.h"

#include "gserver/layers/definition.h"

namespace paddle {
namespace {

using E = const Expr&;

// The floor keeps every probability above 0, so that a cost can take its logarithm.
Expr shiftedExp(E z, E most) { return exp(max(z - most, -64)); }

struct Formulas {
  Formula same = Formula::of([](E z) { return z; });
  Formula exps = Formula::of([](E z, E most) {
    return std::vector{shiftedExp(z, most), shiftedExp(z, most)};
  });
  Formula quotient = Formula::of([](E e, E sum) { return e / sum; });
  Formula product = Formula::of([](E g, E y) { return g * y; });
  Formula gradient = Formula::of([](E g, E y, E dot) { return y * (g - dot); });
};

const Formulas& formulas() {
  static const Formulas all;
  return all;
}

Tensor columnFor(const Tensor& matrix) {
  return Tensor::empty(matrix.device(), {matrix.rows(), 1});
}

Tensor withinInnermost(const Argument& shape, const Tensor& column, Reduction reduction) {
  return reduceWithinSequences(column, shape.subSequences ? shape.subSequences : shape.sequences,
                               reduction);
}

}  // namespace

Tensor Softmax::forward(Forward& call) const {
  const Tensor& z = call[0];
  const Tensor& y = call.outputOver(0);
  const Tensor most = columnFor(z);
  const Tensor sum = columnFor(z);
  map(formulas().same, {z}, {maxPerRow(most)});
  map(formulas().exps, {z, perRow(most)}, {y, sumPerRow(sum)});
  map(formulas().quotient, {y, perRow(sum)}, {y});
  return y;
}

void Softmax::backward(const Tensor& output, Backward& call) const {
  const Tensor dot = columnFor(output);
  map(formulas().product, {call.outputGradient, output}, {sumPerRow(dot)});
  const Target gradient = call.gradientOverOutput(0);
  map(formulas().gradient, {call.outputGradient, output, perRow(dot)}, {gradient});
}

Argument SequenceSoftmax::forward(Forward& call) const {
  const Tensor& y = call.outputOver(0);
  const Tensor most = withinInnermost(call.output, call[0], Reduction::Max);
  map(formulas().exps, {call[0], most}, {y, Target()});
  map(formulas().quotient, {y, withinInnermost(call.output, y, Reduction::Sum)}, {y});
  return call.output;
}

void SequenceSoftmax::backward(const Argument& output, Backward& call) const {
  const Tensor products = columnFor(output.value);
  map(formulas().product, {call.outputGradient, output.value}, {products});
  const Tensor dot = withinInnermost(output, products, Reduction::Sum);
  map(formulas().gradient, {call.outputGradient, output.value, dot}, {call.gradient(0)});
}

}  // namespace paddle
