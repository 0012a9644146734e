// Layers that combine the values of a row with constants, with a weight, or with another row.

#include "gserver/layers/core/row_steps.h"
#include "gserver/layers/definition.h"
#include "math/row_products.h"

namespace paddle {
namespace {

using E = const Expr&;
using X = const Exprs&;
using enum Spread;

void inferElementwise(Inference& layer) {
  layer.output.size = layer.dense(0).size;
  layer.output.widthVaries = layer.inputs[0].widthVaries;
  layer.accepts[0].anyWidth = true;
}

void inferSlopeIntercept(Inference& layer) {
  inferElementwise(layer);
  if (!layer.config.has_slope()) layer.config.set_slope(1);
  layer.config.set_intercept(layer.config.intercept());
}

ValueId lowerSlopeIntercept(const Inference& layer, Lowering& graph) {
  const auto slope = static_cast<float>(layer.config.slope());
  const auto intercept = static_cast<float>(layer.config.intercept());
  const ElementwiseRule rule{"slope_intercept",
                             {Element},
                             [=](X x) { return slope * x[0] + intercept; },
                             [=](X, E, E g) { return Exprs{slope * g}; }};
  return graph.add(std::make_shared<Elementwise>(rule), {graph.input(0)});
}

void inferClip(Inference& layer) {
  inferElementwise(layer);
  const ClipConfig& range = layer.config.inputs(0).clip_conf();
  require(range.has_min() && range.has_max(), "its input needs a clip_conf with min and max");
  require(range.min() < range.max(), "min is {} and max is {}; expected min to be less",
          range.min(), range.max());
}

ValueId lowerClip(const Inference& layer, Lowering& graph) {
  const auto low = static_cast<float>(layer.config.inputs(0).clip_conf().min());
  const auto high = static_cast<float>(layer.config.inputs(0).clip_conf().max());
  const ElementwiseRule rule{
      "clip",
      {Element},
      [=](X x) { return clamp(x[0], low, high); },
      [=](X x, E, E g) {
        return Exprs{ifPositive(greater(low, x[0]) + greater(x[0], high), 0, g)};
      }};
  return graph.add(std::make_shared<Elementwise>(rule), {graph.input(0)});
}

/// Input 0 is a weight for each row, and the others have the output's size.
void inferWeighted(Inference& layer) {
  for (int i = 0; i < layer.inputCount(); ++i) layer.dense(i);
  layer.expectSize(0, 1, "since it is the weight");
  layer.output.size = layer.inputs[1].size;
  layer.expectSize(layer.inputCount() - 1, layer.output.size,
                   fmt::format("as '{}' has", layer.inputName(1)));
}

ValueId lowerScaling(const Inference& layer, Lowering& graph) {
  const std::vector operands = {graph.input(0), graph.input(1)};
  if (layer.output.size == 1) {
    return graph.add(std::make_shared<Elementwise>(ElementwiseRule::product()), operands);
  }
  return graph.add(std::make_shared<RowFormula>(RowRule::scaling()), operands);
}

ValueId lowerInterpolation(const Inference& /*layer*/, Lowering& graph) {
  const RowRule rule{{Row, Element, Element},
                     Element,
                     [](X x) { return x[0] * x[1] + (1 - x[0]) * x[2]; },
                     [](X x, E g) {
                       return Exprs{g * (x[1] - x[2]), g * x[0], g * (1 - x[0])};
                     }};
  return graph.add(std::make_shared<RowFormula>(rule),
                   {graph.input(0), graph.input(1), graph.input(2)});
}

/// The memo is the exponents, the bases and the output.
class Power final : public LayerWith<std::vector<Operand>> {
 public:
  explicit Power(const Inference& /*layer*/) {}

  Reach reach() const override { return Reach::Row; }

  std::vector<Operand> forward(Forward& call) const override {
    const Tensor& output = call.newOutput(call[1].cols());
    raiseToPowers(call[1], call[0], output);
    return {perRow(call[0]), call[1], output};
  }

  void backward(const std::vector<Operand>& memo, Backward& call) const override {
    static const Formula kOfExponent =
        Formula::of([](E, E x, E y, E g) { return ifPositive(abs(x), g * y * log(x), 0); });
    static const Formula kOfBase =
        Formula::of([](E w, E x, E y, E g) { return ifPositive(abs(x), g * w * (y / x), 0); });
    std::vector<Operand> operands = memo;
    operands.emplace_back(call.outputGradient);
    if (call.wants(0)) map(kOfExponent, operands, {sumPerRow(call.gradient(0))});
    if (call.wants(1)) map(kOfBase, operands, {call.gradient(1)});
  }
};

ValueId addProduct(const Inference& layer, Lowering& graph, RowProduct::Rule rule) {
  return graph.add(std::make_shared<RowProduct>(rule, layer.output.size),
                   {graph.input(0), graph.input(1)});
}

void inferOuterProduct(Inference& layer) {
  layer.output.size = checkedProduct({layer.dense(0).size, layer.dense(1).size});
}

ValueId lowerOuterProduct(const Inference& layer, Lowering& graph) {
  return addProduct(layer, graph, {outerProducts, matricesTimesVectors, vectorsTimesMatrices});
}

void inferCombination(Inference& layer) { layer.output.size = sizeRatio(layer); }

ValueId lowerCombination(const Inference& layer, Lowering& graph) {
  const auto ofWeights = [](const Tensor& g, const Tensor& vectors, const Target& result) {
    matricesTimesVectors(vectors, g, result);
  };
  return addProduct(layer, graph, {vectorsTimesMatrices, ofWeights, outerProducts});
}

void inferConvShift(Inference& layer) {
  layer.output.size = layer.dense(0).size;
  require(layer.dense(1).size % 2 == 1, "input '{}' has size {}; expected an odd size",
          layer.inputName(1), layer.inputs[1].size);
}

ValueId lowerConvShift(const Inference& layer, Lowering& graph) {
  return addProduct(layer, graph,
                    {correlateCircularly, correlateBackwardSignals, correlateBackwardFilters});
}

const bool kSlopeIntercept = registerLayer({
    .name = "slope_intercept",
    .help = "`slope` (1) times the input, plus `intercept` (0).",
    .fields = {"slope", "intercept"},
    .infer = inferSlopeIntercept,
    .lower = lowerSlopeIntercept,
});

const bool kClip = registerLayer({
    .name = "clip",
    .help = "The input, clamped to its `clip_conf { min, max }`. The gradient passes where the "
            "input is in that range, ends included.",
    .fields = {"clip_conf"},
    .infer = inferClip,
    .lower = lowerClip,
});

const bool kScaling = registerLayer({
    .name = "scaling",
    .help = "Inputs: w, of size 1, and x. w x.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferWeighted,
    .lower = lowerScaling,
});

const bool kInterpolation = registerLayer({
    .name = "interpolation",
    .help = "Inputs: w, of size 1, then a and b, of one size. w a + (1 - w) b, for any w.",
    .fewestInputs = 3,
    .mostInputs = 3,
    .infer = inferWeighted,
    .lower = lowerInterpolation,
});

const bool kPower = registerLayer({
    .name = "power",
    .help = "Inputs: w, of size 1, and x. Each value of x to the power w. A negative x needs a "
            "whole w that is not trained. Where x is 0 there is no gradient.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferWeighted,
    .lower = lowerTo<Power>,
});

const bool kOuterProduct = registerLayer({
    .name = "out_prod",
    .help = "Inputs: a, and b, of size D. y[i D + j] = a[i] b[j].",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferOuterProduct,
    .lower = lowerOuterProduct,
});

const bool kCombination = registerLayer({
    .name = "convex_comb",
    .help = "Inputs: K weights, and K vectors of `size` side by side. The sum of each vector times "
            "its weight. The weights need not add up to 1.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferCombination,
    .lower = lowerCombination,
});

const bool kConvShift = registerLayer({
    .name = "conv_shift",
    .help = "Inputs: a, of size M, and a filter b, of an odd size L. y[i] is the sum over j of "
            "a[(i + j - (L - 1) / 2) mod M] b[j].",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferConvShift,
    .lower = lowerConvShift,
});

}  // namespace
}  // namespace paddle
