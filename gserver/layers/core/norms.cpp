// Layers made of sums along a row: similarities, distances and normalisations.

#include "gserver/layers/core/row_steps.h"
#include "gserver/layers/definition.h"
#include "math/deferred_reads.h"

namespace paddle {
namespace {

using E = const Expr&;
using X = const Exprs&;
using enum Spread;

ValueId addRule(Lowering& graph, RowRule rule, std::vector<ValueId> operands, int64_t parts = 1) {
  return graph.add(std::make_shared<RowFormula>(std::move(rule), parts), std::move(operands));
}

ValueId dotProduct(Lowering& graph, ValueId a, ValueId b, int64_t parts = 1) {
  return addRule(graph, RowRule::dot(), {a, b}, parts);
}

/// 0 for a row of zeros, which so gets no gradient either.
ValueId inverseNorm(Lowering& graph, ValueId rows, int64_t parts = 1) {
  static const LayerPtr kInverseRoot = std::make_shared<Elementwise>(ElementwiseRule::unary(
      "inverse root", [](E z) { return ifPositive(z, 1 / sqrt(z), z); },
      [](E, E y, E g) { return -0.5F * g * y * y * y; }));
  const RowRule squares{{Element},
                        Row,
                        [](X x) { return square(x[0]); },
                        [](X x, E g) { return Exprs{2 * g * x[0]}; }};
  return graph.add(kInverseRoot, {addRule(graph, squares, {rows}, parts)});
}

ValueId cosine(const Inference& layer, Lowering& graph, ValueId a, ValueId b) {
  const auto scale = static_cast<float>(layer.config.cos_scale());
  const ElementwiseRule product{"cosine",
                                {Element, Element, Element},
                                [scale](X x) { return scale * x[0] * x[1] * x[2]; },
                                [scale](X x, E, E g) {
                                  const Expr h = scale * g;
                                  return Exprs{h * x[1] * x[2], h * x[0] * x[2], h * x[0] * x[1]};
                                }};
  const int64_t parts = layer.output.size;
  return graph.add(
      std::make_shared<Elementwise>(product),
      {dotProduct(graph, a, b, parts), inverseNorm(graph, a, parts), inverseNorm(graph, b, parts)});
}

/// Gives operand 0 the rows of operand 1, if it has only one. The memo is whether it had to.
class MatchRows final : public LayerWith<bool> {
 public:
  bool worksRowByRow() const override { return false; }

  bool forward(Forward& call) const override {
    static const Formula kSame = Formula::of([](E x) { return x; });
    call.output = call.operands.front();
    if (call[0].rows() != 1 || call[1].rows() == 1) return false;
    call.output = call.operands[1].with(Tensor::empty(call.device(), call[1].shape()));
    map(kSame, {perChannel(call[0])}, {call.output.value});
    return true;
  }

  void backward(const bool& wasRepeated, Backward& call) const override {
    static const Formula kSame = Formula::of([](E g) { return g; });
    if (!call.wants(0)) return;
    map(kSame, {call.outputGradient}, {Result(call.gradient(0), wasRepeated ? Channel : Element)});
  }
};

class ExpectPositiveSums final : public ForwardOnlyLayer {
 public:
  Reach reach() const override { return Reach::Row; }

  void forward(Forward& call) const override {
    checkLater(call[0], [](const std::vector<float>& sums) {
      for (size_t row = 0; row < sums.size(); ++row) {
        if (sums[row] <= 0) {
          fail("row {} of the batch has the sum {:g}; expected more than 0", row, sums[row]);
        }
      }
    });
  }
};

void inferPair(Inference& layer) {
  layer.dense(1);
  layer.expectSize(1, layer.dense(0).size, fmt::format("as '{}' has", layer.inputName(0)));
  layer.output.size = 1;
}

void defaultCosScale(LayerConfig& config) {
  if (!config.has_cos_scale()) config.set_cos_scale(1);
}

void inferCos(Inference& layer) {
  inferPair(layer);
  defaultCosScale(layer.config);
}

ValueId lowerCos(const Inference& layer, Lowering& graph) {
  const ValueId b = graph.add(std::make_shared<MatchRows>(), {graph.input(1), graph.input(0)});
  return cosine(layer, graph, graph.input(0), b);
}

void inferCosWithMatrix(Inference& layer) {
  layer.output.size = sizeRatio(layer);
  defaultCosScale(layer.config);
}

ValueId lowerCosWithMatrix(const Inference& layer, Lowering& graph) {
  const auto repeat = std::make_shared<Repeat>(layer.output.size, Repeat::Unit::Row);
  return cosine(layer, graph, graph.add(repeat, {graph.input(0)}), graph.input(1));
}

ValueId lowerDotProduct(const Inference& /*layer*/, Lowering& graph) {
  return dotProduct(graph, graph.input(0), graph.input(1));
}

ValueId lowerDistance(const Inference& /*layer*/, Lowering& graph) {
  static const LayerPtr kRoot = std::make_shared<Elementwise>(ElementwiseRule::unary(
      "root", [](E z) { return sqrt(z); },
      [](E, E y, E g) { return ifPositive(y, g / (2 * y), y); }));
  const RowRule squares{{Element, Element},
                        Row,
                        [](X x) { return square(x[0] - x[1]); },
                        [](X x, E g) {
                          return Exprs{2 * g * (x[0] - x[1]), 2 * g * (x[1] - x[0])};
                        }};
  return graph.add(kRoot, {addRule(graph, squares, {graph.input(0), graph.input(1)})});
}

void inferNormalised(Inference& layer) { layer.output.size = layer.dense(0).size; }

ValueId lowerSumToOne(const Inference& /*layer*/, Lowering& graph) {
  const RowRule sum{{Element}, Row, [](X x) { return x[0]; }, [](X, E g) { return Exprs{g}; }};
  const RowRule quotient{{Element, Row},
                         Element,
                         [](X x) { return x[0] / x[1]; },
                         [](X x, E g) {
                           return Exprs{g / x[1], -(g / x[1]) * (x[0] / x[1])};
                         }};
  const ValueId sums = addRule(graph, sum, {graph.input(0)});
  graph.add(std::make_shared<ExpectPositiveSums>(), {sums});
  return addRule(graph, quotient, {graph.input(0), sums});
}

ValueId lowerUnitLength(const Inference& /*layer*/, Lowering& graph) {
  return addRule(graph, RowRule::scaling(), {inverseNorm(graph, graph.input(0)), graph.input(0)});
}

const bool kCos = registerLayer({
    .name = "cos",
    .help = "Inputs: a, b, of one size. `cos_scale` (1) times the cosine of the angle between "
            "them; 0, with no gradient, if either is all zeros. If b has a single row, every row "
            "of a is compared with it.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"cos_scale"},
    .infer = inferCos,
    .lower = lowerCos,
});

const bool kCosWithMatrix = registerLayer({
    .name = "cos_vm",
    .help = "Inputs: a, of size D, and b, which is `size` vectors of D side by side. What `cos` "
            "gives for a and each of those vectors, with the same `cos_scale` (1).",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"cos_scale"},
    .infer = inferCosWithMatrix,
    .lower = lowerCosWithMatrix,
});

const bool kDotProduct = registerLayer({
    .name = "dot_prod",
    .help = "Inputs: a, b, of one size. The sum of a[j] b[j].",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferPair,
    .lower = lowerDotProduct,
});

const bool kDistance = registerLayer({
    .name = "l2_distance",
    .help = "Inputs: a, b, of one size. Their Euclidean distance. Equal rows get no gradient.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .infer = inferPair,
    .lower = lowerDistance,
});

const bool kSumToOne = registerLayer({
    .name = "sum_to_one_norm",
    .help = "Each row over its sum, which must be positive.",
    .infer = inferNormalised,
    .lower = lowerSumToOne,
});

const bool kUnitLength = registerLayer({
    .name = "row_l2_norm",
    .help = "Each row over its Euclidean length. A row of zeros stays so, and gets no gradient.",
    .infer = inferNormalised,
    .lower = lowerUnitLength,
});

}  // namespace
}  // namespace paddle
