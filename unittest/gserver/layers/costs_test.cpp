// What the costs compute and refuse, against values worked out by hand.

#include <algorithm>
#include <numeric>

#include "gserver/layers/definition.h"
#include "math/lambda_rank.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/layers/support.h"

namespace paddle::test {
namespace {

using Floats = std::vector<float>;

float ln(float x) { return std::log(x); }

/// A cost of the data layers x and y.
NeuralNetwork costOf(const std::string& type, int xSize, int ySize, const std::string& more = "") {
  return NeuralNetwork(parseModel(
      data("x", xSize) + data("y", ySize) +
      fmt::format(R"(layers {{ name: "cost" type: "{}" input: ["x", "y"] {} }})", type, more)));
}

Floats costs(NeuralNetwork&& network, const Arguments& inputs) {
  return network.forward(inputs, PassType::Test).front().value.toVector<float>();
}

Argument lists(const std::vector<int64_t>& offsets, const Floats& values) {
  return {dense(std::ssize(values), values).value, Ragged(offsets)};
}

/// Runs the one step of a cost alone, so that a test can choose the inputs' shapes and read the
/// gradient of the first.
class LoneCost final : Lowering {
 public:
  LoneCost(const std::string& fields, const std::vector<ValueShape>& inputs) {
    LayerConfig config = parseModel("layers {" + fields + "}").layers(0);
    for (size_t i = 0; i < inputs.size(); ++i) config.add_inputs();
    layerTypes().get(config.type()).lower(infer(config, inputs), *this);
  }

  struct Results {
    Floats costs, gradient;
  };

  Results run(const Arguments& inputs) const {
    Forward forward{.operands = inputs};
    const std::any memo = step_->runForward(forward);
    Gradient gradient(cpu(), inputs[0].value.shape());
    Backward backward{.gradients = {&gradient, nullptr}};
    step_->runBackward(memo, backward);
    return {forward.output.value.toVector<float>(), gradient.sum().toVector<float>()};
  }

 private:
  ValueId input(int index) override { return index; }
  ValueId weight(int index) override { return index; }
  std::optional<ValueId> bias() override { return {}; }
  ValueId add(LayerPtr step, std::vector<ValueId> /*operands*/) override {
    step_ = std::move(step);
    return 0;
  }

  LayerPtr step_;
};

TEST(Costs, RegressionSumsOverTheColumns) {
  const Arguments batch = {dense(1, {0.5, -3, 2}), dense(1, {0, 0, 0.5})};
  EXPECT_THAT(costs(costOf("smooth_l1", 3, 3), batch), near({0.125 + 2.5 + 1}));
  EXPECT_THAT(costs(costOf("huber_regression", 3, 3, "delta: 2"), batch),
              near({0.125 + 4 + 1.125}));
  EXPECT_THAT(costs(costOf("square_error", 3, 3), {batch[0], sparseRows(3, {0, 1}, {1}, {-1})}),
              near({0.25 + 4 + 4}));
  EXPECT_THAT(LoneCost(R"(type: "sum_cost" coeff: 3)", {{3}}).run({batch[0]}),
              ::testing::FieldsAre(near({-0.5}), near({3, 3, 3})));
}

TEST(Costs, HuberClassificationHasThreePieces) {
  const auto [values, gradient] =
      LoneCost(R"(type: "huber_classification")", {{1}, {.kind = ValueShape::Kind::Ids}})
          .run({dense(4, {3, 0.5, 0.5, 2}), ids({0, 0, 1, 1})});
  EXPECT_THAT(values, near({12, 2.25, 0.25, 0}));
  EXPECT_THAT(gradient, near({4, 3, -1, 0}));
}

TEST(Costs, BinaryEntropiesReadEachKindOfLabel) {
  const Argument p = dense(1, {0.2, 0.9});
  for (const Argument& label :
       {ids({1}), dense(1, {0.5, 0.6}), sparseRows(2, {0, 1}, {1}, {0.1})}) {
    EXPECT_THAT(costs(costOf("multi_binary_label_cross_entropy", 2, 2), {p, label}),
                near({-ln(0.8 * 0.9)}));
  }
  EXPECT_THAT(costs(costOf("soft_binary_class_cross_entropy", 2, 2), {p, dense(1, {0.5, 0})}),
              near({-ln(0.4 * 0.1)}));
}

TEST(Costs, SelfNormalisingPenalisesTheTotal) {
  EXPECT_THAT(costs(costOf("multi_class_cross_entropy_with_selfnorm", 2, 2),
                    {dense(2, {1, 3, 0.5, 0.5}), ids({1, 0})}),
              near({-ln(0.75) + 0.1F * ln(4) * ln(4), ln(2)}));
}

TEST(Costs, CompareRealWidthsWhereThePredictionVaries) {
  const ValueShape varying{.size = 9, .widthVaries = true};
  const LoneCost squares(R"(type: "square_error")", {varying, {2}});
  EXPECT_THAT(squares.run({dense(1, {1, 2}), dense(1, {0, 0})}).costs, near({5}));
  EXPECT_THAT(errorOf([&] {
                squares.run({dense(1, {1, 2, 3}), dense(1, {0, 0})});
              }),
              HasSubstr("rows of 3 values in this batch and the label rows of 2"));
  const LoneCost margin(R"(type: "huber_classification")",
                        {varying, {.kind = ValueShape::Kind::Ids}});
  EXPECT_THAT(errorOf([&] {
                margin.run({dense(1, {1, 2}), ids({0})});
              }),
              HasSubstr("rows of 2 values in this batch; expected 1"));
  EXPECT_THAT(
      LoneCost(R"(type: "sum_cost")", {varying}).run({{Tensor::empty(cpu(), {2, 0})}}).costs,
      near({0, 0}));
}

TEST(Costs, KeepTheirScaleToThemselves) {
  NeuralNetwork network(parseModel(input("p", "size: 1") + data("t", 1) + data("w", 1) + R"(
      layers { type: "square_error" input: ["p", "t", "w"] coeff: 10 }
      layers { type: "sum_cost" input: "p" })"));
  const auto results =
      runOnce(network, {dense(1, {3}), dense(1, {1}), dense(1, {0.5})}, PassType::Train);
  EXPECT_THAT(results.at("_p.wbias").toVector<float>(), near({10 * 0.5 * 4 + 1}));
}

TEST(Costs, GiveNoGradientToALabel) {
  NeuralNetwork network(parseModel(data("x", 1) + input("t", "size: 1") + R"(
      layers { type: "smooth_l1" input: ["x", "t"] }
      layers { type: "rank-cost" input: ["x", "x", "t"] })"));
  const auto results = runOnce(network, {dense(1, {3}), dense(1, {1})}, PassType::Train);
  EXPECT_THAT(results.at("_t.wbias").toVector<float>(), near({0}));
}

TEST(RankCost, ClampsTheLead) {
  EXPECT_THAT(costs(NeuralNetwork(parseModel(data("a", 1) + data("b", 1) + data("t", 2) + R"(
                        layers { type: "rank-cost" input: ["a", "b", "t"] })")),
                    {dense(3, {1, ln(3), 500}), dense(3, {1, 0, 0}), ids({1, 1, 0})}),
              near({ln(2), ln(4.F / 3), 40}));
}

TEST(LambdaCost, ReportsNdcgAndPushesPairsApart) {
  const ValueShape column{.size = 1, .sequenceLevels = 1};
  const Arguments batch = {lists({0, 3}, {0, 0, 0}), lists({0, 3}, {0, 2, 1})};
  const float first = 1 / ln(2);
  const float second = 1 / ln(3);
  const float third = 1 / ln(4);

  const auto whole = LoneCost(R"(type: "lambda_cost" NDCG_num: 2)", {column, column}).run(batch);
  const float best = 3 * first + second;
  EXPECT_THAT(whole.costs, near(Floats(3, 3 * second / best)));
  // Equal scores halve each pair's push.
  const float twoOverOne = 2 * (first - second) / best / 2;
  const float twoOverNone = 3 * (first - third) / best / 2;
  const float oneOverNone = (second - third) / best / 2;
  EXPECT_THAT(whole.gradient, near({twoOverNone + oneOverNone, -twoOverOne - twoOverNone,
                                    twoOverOne - oneOverNone}));

  const LoneCost top(R"(type: "lambda_cost" NDCG_num: 1 max_sort_size: 1)", {column, column});
  EXPECT_THAT(top.run({lists({0, 3}, {0, ln(3), 0}), batch[1]}).gradient,
              near({0.25, -0.25 - 1.F / 6, 1.F / 6}));
}

TEST(LambdaCost, TakesShortListsAndOnesWithNothingRelevant) {
  const ValueShape column{.size = 1, .sequenceLevels = 1};
  const LoneCost cost(R"(type: "lambda_cost")", {column, column});
  const auto results = cost.run({lists({0, 1, 3}, {5, 1, 2}), lists({0, 1, 3}, {1, 0, 0})});
  EXPECT_THAT(results.costs, near({1, 0, 0}));
  EXPECT_THAT(results.gradient, near({0, 0, 0}));
  EXPECT_TRUE(std::isnan(cost.run({lists({0, 1}, {NAN}), lists({0, 1}, {1})}).costs[0]));
}

TEST(LambdaCost, OrdersAsAStableSortDoes) {
  const std::vector<int64_t> offsets = {0, 0, 1, 3, 10, 74, 200};
  Floats values(offsets.back());
  for (size_t i = 0; i < values.size(); ++i) values[i] = float(Random(1).below(9, i));
  std::vector<int64_t> want(values.size());
  std::iota(want.begin(), want.end(), 0);
  for (size_t i = 1; i < offsets.size(); ++i) {
    std::stable_sort(want.begin() + offsets[i - 1], want.begin() + offsets[i],
                     [&](int64_t a, int64_t b) { return values[a] > values[b]; });
  }
  EXPECT_EQ(orderWithinSequences(Tensor::of(values), Ragged(offsets)).toVector<int64_t>(), want);
}

TEST(HierarchicalSigmoid, SharesAProbabilityOfOneAmongTheClasses) {
  const Arguments batch = {dense(5, Floats(5, 1)), ids({0, 1, 2, 3, 4})};
  EXPECT_THAT(costs(costOf("hsigmoid", 1, 5), batch), near({ln(4), ln(4), ln(4), ln(8), ln(8)}));

  auto network = costOf("hsigmoid", 1, 5);
  parameterNamed(network, "_cost.w0").value().copyFrom(Tensor::of(Floats{ln(3), 0, 0, 0}));
  parameterNamed(network, "_cost.wbias").value().copyFrom(Tensor::of(Floats{0, 0, 0, ln(3)}));
  EXPECT_THAT(costs(std::move(network), batch),
              near({ln(8), ln(8.F / 3), ln(8.F / 3), ln(32), ln(32.F / 3)}));
}

TEST(HierarchicalSigmoid, SendsTheGradientBackThroughTheUpdatedTable) {
  NeuralNetwork network(parseModel(input("x", "size: 1") + data("label", 2) + R"(
      layers { name: "cost" type: "hsigmoid" input: ["x", "label"] })"));
  network.forward({dense(1, {1}), ids({0})}, PassType::Train);
  network.backward([](Parameter& parameter) {
    if (parameter.name() == "_cost.w0") fill(parameter.value(), 6);
  });
  EXPECT_THAT(parameterNamed(network, "_x.wbias").gradient().sum().toVector<float>(), near({3}));
}

TEST(Nce, CountsEachTrueClassAndEachDraw) {
  // With no weights p is 1/2. All the noise is class 1, so class 0 costs nothing.
  const char* fields = R"(active_type: "sigmoid" num_neg_samples: 2 neg_sampling_dist: [0, 1])";
  const float noise = 2 * ln(2.5 / 2);
  EXPECT_THAT(costs(costOf("nce", 1, 2, fields),
                    {dense(3, {0, 0, 0}), sparseRows(2, {0, 0, 1, 3}, {0, 0, 1})}),
              near({noise, noise, noise + ln(5)}));
}

TEST(Nce, DrawsFromItsDistribution) {
  constexpr int kDraws = 4000;
  for (const Floats& shares : {Floats{0.5, 0, 0.125, 0.375}, Floats{}}) {
    std::string fields = fmt::format(R"(active_type: "sigmoid" num_neg_samples: {})", kDraws);
    for (const float share : shares) fields += fmt::format(" neg_sampling_dist: {}", share);
    auto network = costOf("nce", 1, 4, fields);
    const auto gradient = [&] {
      const Arguments batch = {dense(1, {0}), sparseRows(4, {0, 0}, {})};
      return runOnce(network, batch, PassType::Train).at("_cost.wbias").toVector<float>();
    };
    // A draw of a class adds about 1 / (4 k q) to its bias's gradient, and k q are expected.
    const Floats first = gradient();
    for (int id = 0; id < 4; ++id) {
      EXPECT_NEAR(first[id], !shares.empty() && shares[id] == 0 ? 0 : 0.25, 0.03) << id;
    }
    EXPECT_NE(gradient(), first);
  }
}

TEST(Costs, RefuseBadSettings) {
  const std::string sigmoid = R"(active_type: "sigmoid" )";
  const std::vector<std::array<std::string, 3>> cases = {
      {"huber_regression", "delta: 0", "delta is 0"},
      {"multi_class_cross_entropy_with_selfnorm", "softmax_selfnorm_alpha: inf", "alpha is inf"},
      {"lambda_cost", "NDCG_num: 0", "NDCG_num is 0"},
      {"lambda_cost", "max_sort_size: 4", "at least NDCG_num, 5"},
      {"hsigmoid", "", "num_classes is 1; expected 2 or more"},
      {"nce", "", "no active_type"},
      {"nce", R"(active_type: "softmax")", "takes each value alone"},
      {"nce", sigmoid + "num_neg_samples: 0", "num_neg_samples is 0"},
      {"nce", sigmoid + "neg_sampling_dist: [0.5, 0.5]", "has 2 numbers"},
      {"nce", sigmoid + "num_classes: 2 neg_sampling_dist: [-1, 2]", "holds -1"},
      {"nce", sigmoid + "neg_sampling_dist: 0.9", "sums to 0.9"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT(errorOf([&] { costOf(entry[0], 1, 1, entry[1]); }),
                AllOf(HasSubstr("'cost'"), HasSubstr(entry[2])));
  }
}

TEST(Costs, RefuseBadData) {
  const auto errorFor = [](const std::string& type, const Argument& x, const Argument& y) {
    const int ySize = y.holdsIds() ? 3 : int(y.width());
    const char* fields = type == "nce" ? R"(active_type: "sigmoid")" : "";
    std::string error = errorOf([&] {
      costs(costOf(type, int(x.width()), ySize, fields), {x, y});
    });
    EXPECT_THAT(error, HasSubstr("'cost'"));
    return error;
  };
  const Argument half = dense(1, {0.5});
  const Argument pair = dense(1, {0, 1});
  for (const char* type : {"hsigmoid", "nce"}) {
    EXPECT_THAT(errorFor(type, half, ids({3})), HasSubstr("has the id 3; expected 0 to 2"));
    EXPECT_THAT(errorFor(type, half, ids({-1})), HasSubstr("has the id -1"));
    EXPECT_THAT(errorFor(type, half, pair), HasSubstr("holds dense values"));
  }
  EXPECT_THAT(errorFor("huber_classification", half, ids({2})), HasSubstr("expected 0 to 1"));
  EXPECT_THAT(errorFor("lambda_cost", half, half), HasSubstr("is no sequence"));
  EXPECT_THAT(errorFor("soft_binary_class_cross_entropy", dense(1, {0}), half),
              HasSubstr("holds 0; expected values strictly between 0 and 1"));
  const char* multi = "multi_binary_label_cross_entropy";
  EXPECT_THAT(errorFor(multi, dense(1, {1}), ids({0})), HasSubstr("holds 1; expected"));
  EXPECT_THAT(errorFor(multi, half, ids({1})), HasSubstr("has the id 1"));
  EXPECT_THAT(errorFor(multi, half, pair), HasSubstr("has size 2; expected 1"));
}

}  // namespace
}  // namespace paddle::test
