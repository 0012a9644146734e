// The costs that are a sum over the prediction's columns, each against its own target.

#include <cmath>

#include "gserver/layers/cost/cost.h"
#include "math/deferred_reads.h"

namespace paddle {
namespace {

using E = const Expr&;

/// What tells one such cost from another.
struct ColumnRule {
  /// A column's share of the cost, and its derivative in the prediction o, for the target t.
  Expr (*term)(E o, E t, E delta);
  Expr (*slope)(E o, E t, E delta);
  /// Checks a batch, and makes its targets.
  Tensor (*targets)(const Forward& call);
};

/// The memo is what both formulas read.
class ColumnCost final : public Cost<std::vector<Operand>> {
 public:
  Reach reach() const override { return Reach::Row; }

  ColumnCost(const Inference& layer, const ColumnRule& rule)
      : Cost(layer),
        cost_(Formula::of(
            [&](E o, E t, E delta, E weight) { return weight * rule.term(o, t, delta); })),
        slope_(Formula::of([&](E o, E t, E delta, E weight, E coeff) {
          return coeff * weight * rule.slope(o, t, delta);
        })),
        targets_(rule.targets),
        delta_(static_cast<float>(layer.config.delta())) {}

  std::vector<Operand> forward(Forward& call) const override {
    std::vector<Operand> operands = {call[kPrediction], targets_(call), delta_, weightOf(call),
                                     coeff()};
    const Tensor& costs = call.newOutput(1);
    if (call[kPrediction].cols() == 0) fill(costs, 0);  // map leaves a sum of nothing unwritten
    map(cost_, operands, {sumPerRow(costs)});
    return operands;
  }

  void backward(const std::vector<Operand>& operands, Backward& call) const override {
    if (call.wants(kPrediction)) map(slope_, operands, {call.gradient(kPrediction)});
  }

 private:
  Formula cost_;
  Formula slope_;
  Tensor (*targets_)(const Forward& call);
  float delta_;
};

template <const ColumnRule& Rule>
ValueId lowerWith(const Inference& layer, Lowering& graph) {
  std::vector<ValueId> operands(layer.inputs.size());
  for (int i = 0; i < layer.inputCount(); ++i) operands[i] = graph.input(i);
  return graph.add(std::make_shared<ColumnCost>(layer, Rule), std::move(operands));
}

void inferPrediction(Inference& layer) {
  inferCost(layer);
  acceptAnyWidth(layer, kPrediction);
}

void inferDenseTargets(Inference& layer) {
  inferPrediction(layer);
  acceptAnyWidth(layer, kLabel);
  if (layer.inputs[kPrediction].widthVaries || layer.inputs[kLabel].widthVaries) return;
  layer.expectSize(kLabel, layer.inputs[kPrediction].size,
                   fmt::format("as the prediction '{}' has", layer.inputName(kPrediction)));
}

void inferHuberRegression(Inference& layer) {
  inferDenseTargets(layer);
  const double delta = layer.config.delta();
  require(delta > 0 && std::isfinite(delta), "delta is {}; expected a finite number above 0",
          delta);
}

void inferHuberClassification(Inference& layer) {
  inferCost(layer);
  acceptOneColumn(layer, kPrediction);
  layer.expectIds(kLabel);
}

void inferMultiLabel(Inference& layer) {
  using enum ValueShape::Kind;
  const ValueShape::Kind kind = layer.inputs[kLabel].kind;
  if (kind == Ids || kind == Unknown) return inferPrediction(layer);
  inferDenseTargets(layer);
  layer.accepts[kLabel].sparse = true;
}

void checkSameWidth(const Forward& call) {
  const Tensor& prediction = call[kPrediction];
  const int64_t width = call.operands[kLabel].width();
  require(width == prediction.cols() || prediction.rows() == 0,
          "the prediction has rows of {} values in this batch and the label rows of {}; expected "
          "as many in each",
          prediction.cols(), width);
}

void checkProbabilities(const Tensor& prediction) {
  static const Formula kBothWays = Formula::of([](E o) { return std::vector{-o, o}; });
  if (prediction.size() == 0) return;
  const Tensor ends = Tensor::empty(prediction.device(), {2});
  map(kBothWays, {prediction}, {maxOfAll(ends.rowRange(0, 1)), maxOfAll(ends.rowRange(1, 2))});
  checkLater(ends, [](const std::vector<float>& found) {
    const float least = -found[0];
    const float most = found[1];
    if (least > 0 && most < 1) return;
    fail("the prediction holds {}; expected values strictly between 0 and 1, as sigmoid gives",
         least > 0 ? most : least);
  });
}

Tensor noTargets(const Forward& /*call*/) { return {}; }

Tensor denseTargets(const Forward& call) {
  checkSameWidth(call);
  return call[kLabel];
}

Tensor probabilityTargets(const Forward& call) {
  checkProbabilities(call[kPrediction]);
  return denseTargets(call);
}

/// Above one half in each column that the label names.
Tensor memberTargets(const Forward& call) {
  const Argument& label = call.operands[kLabel];
  if (label.isDense()) return probabilityTargets(call);
  checkProbabilities(call[kPrediction]);
  if (label.sparse) {
    checkSameWidth(call);
    return toDense(label.sparse.with({}));
  }
  Tensor members = Tensor::zeros(call.device(), call[kPrediction].shape());
  const Tensor ones = Tensor::empty(call.device(), {label.rows(), 1});
  fill(ones, 1);
  scatterAddColumns(ones, label.value, members);
  return members;
}

Tensor twoClassTargets(const Forward& call) {
  checkOneColumn(call[kPrediction], "prediction");
  checkIds(call[kLabel], 0, 1);
  return numbersOf(call.operands[kLabel]);
}

Expr huberSlope(E o, E t, E delta) { return clamp(o - t, -delta, delta); }
Expr huber(E o, E t, E delta) {
  const Expr slope = huberSlope(o, t, delta);
  return slope * (o - t - 0.5F * slope);
}

/// How far the score is from a margin of 1 on the side of its class, 0 or 1.
Expr shortfall(E o, E t) { return max(1 - (2 * t - 1) * o, 0); }

Expr binaryEntropy(E o, E t) { return (t - 1) * log(1 - o) - t * log(o); }
Expr binarySlope(E o, E t) { return (o - t) / (o * (1 - o)); }

// clang-format off
constexpr ColumnRule kSum = {
    [](E o, E, E) { return o; },
    [](E, E, E) { return Expr(1); },
    noTargets};
constexpr ColumnRule kSquareError = {
    [](E o, E t, E) { return square(o - t); },
    [](E o, E t, E) { return 2 * (o - t); },
    denseTargets};
constexpr ColumnRule kSmoothL1 = {
    [](E o, E t, E) { return huber(o, t, 1); },
    [](E o, E t, E) { return huberSlope(o, t, 1); },
    denseTargets};
constexpr ColumnRule kHuberRegression = {huber, huberSlope, denseTargets};
constexpr ColumnRule kHuberClassification = {
    [](E o, E t, E) { return 2 * huber(shortfall(o, t), 0, 2); },
    [](E o, E t, E) { return (2 - 4 * t) * huberSlope(shortfall(o, t), 0, 2); },
    twoClassTargets};
constexpr ColumnRule kSoftBinary = {
    [](E o, E t, E) { return binaryEntropy(o, t); },
    [](E o, E t, E) { return binarySlope(o, t); },
    probabilityTargets};
constexpr ColumnRule kMultiLabel = {
    [](E o, E t, E) { return binaryEntropy(o, greater(t, 0.5F)); },
    [](E o, E t, E) { return binarySlope(o, greater(t, 0.5F)); },
    memberTargets};
// clang-format on

bool registerColumnCosts() {
  const auto addLabelled = [](LayerType type) {
    type.fewestInputs = 2;
    type.mostInputs = 3;
    type.fields.emplace_back("coeff");
    type.role = LayerType::Role::Cost;
    registerLayer(type);
  };
  addLabelled({
      .name = "square_error",
      .help = "Inputs: prediction, target (dense or sparse), and perhaps a weight. The sum of "
              "squared differences, with no factor 1/2.",
      .infer = inferDenseTargets,
      .lower = lowerWith<kSquareError>,
  });
  addLabelled({
      .name = "smooth_l1",
      .help = "Inputs: prediction, target, and perhaps a weight. Each difference d costs d^2 / 2 "
              "up to a size of 1, and abs(d) - 1/2 beyond.",
      .infer = inferDenseTargets,
      .lower = lowerWith<kSmoothL1>,
  });
  addLabelled({
      .name = "huber_regression",
      .help = "Inputs: prediction, target, and perhaps a weight. Each difference d costs d^2 / 2 "
              "up to a size of `delta` (1), and delta (abs(d) - delta / 2) beyond.",
      .fields = {"delta"},
      .infer = inferHuberRegression,
      .lower = lowerWith<kHuberRegression>,
  });
  addLabelled({
      .name = "huber_classification",
      .help = "Inputs: one score, the id 0 or 1, and perhaps a weight. With m the score, negated "
              "for class 0, the cost is -4m below -1, (1 - m)^2 up to 1, and 0 beyond.",
      .infer = inferHuberClassification,
      .lower = lowerWith<kHuberClassification>,
  });
  addLabelled({
      .name = "soft_binary_class_cross_entropy",
      .help = "Inputs: probabilities p strictly between 0 and 1, target probabilities t, and "
              "perhaps a weight. Each column costs -t ln p - (1 - t) ln(1 - p).",
      .infer = inferDenseTargets,
      .lower = lowerWith<kSoftBinary>,
  });
  addLabelled({
      .name = "multi_binary_label_cross_entropy",
      .help = "Inputs: probabilities p strictly between 0 and 1, a label, and perhaps a weight. A "
              "column costs -ln p if the label names it, and -ln(1 - p) if not. An id names one "
              "column, a sparse label those it lists, and a dense one those above 0.5.",
      .infer = inferMultiLabel,
      .lower = lowerWith<kMultiLabel>,
  });
  return registerLayer({
      .name = "sum_cost",
      .help = "The sum of each row of its one input, which makes any layer an objective.",
      .fields = {"coeff"},
      .role = LayerType::Role::Cost,
      .infer = inferPrediction,
      .lower = lowerWith<kSum>,
  });
}

const bool kColumnCostsRegistered = registerColumnCosts();

}  // namespace
}  // namespace paddle
