// What the layers compute, against values worked out by hand.

#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

std::vector<float> outputOf(NeuralNetwork& network, const Arguments& inputs, PassType pass) {
  return network.forward(inputs, pass).front().value.toVector<float>();
}

NeuralNetwork afterData(int size, const std::string& layers) {
  return NeuralNetwork(
      parseModel(fmt::format(R"(layers {{ name: "x" type: "data" size: {} }} {})", size, layers)));
}

TEST(Activations, GiveTheirFormulas) {
  const auto sigmoid = [](float z) { return 1 / (1 + std::exp(-z)); };
  const std::map<std::string, std::vector<float>> expected = {
      {"linear", {-2, 0.5, 50}},
      {"sigmoid", {sigmoid(-2), sigmoid(0.5), sigmoid(13)}},
      {"tanh", {std::tanh(-2.F), std::tanh(0.5F), 1}},
      {"stanh", {1.7159F * std::tanh(-4.F / 3), 1.7159F * std::tanh(1.F / 3), 1.7159F}},
      {"softsign", {-2.F / 3, 1.F / 3, 50.F / 51}},
      {"relu", {0, 0.5, 50}},
      {"brelu", {0, 0.5, 24}},
      {"softrelu", {std::log1p(std::exp(-2.F)), std::log1p(std::exp(0.5F)), 40}},
      {"abs", {2, 0.5, 50}},
      {"square", {4, 0.25, 2500}},
      {"exponential", {std::exp(-2.F), std::exp(0.5F), std::exp(50.F)}},
      {"log", {NAN, std::log(0.5F), std::log(50.F)}},
      {"sqrt", {NAN, std::sqrt(0.5F), std::sqrt(50.F)}},
      {"reciprocal", {-0.5, 2, 0.02}},
      {"softmax", {0, 0, 1}},
  };
  for (const auto& [name, want] : expected) {
    auto network = afterData(3, R"(layers { type: "addto" active_type: ")" + name + "\" }");
    const auto got = outputOf(network, {dense(1, {-2, 0.5, 50})}, PassType::Test);
    EXPECT_TRUE(allClose(Tensor::of(got), Tensor::of(want), 1e-6F)) << name;
  }
}

TEST(Activations, SequenceSoftmaxRunsOverInnerSequences) {
  auto network = afterData(1, R"(layers { type: "addto" active_type: "sequence_softmax" })");
  Argument x = dense(3, {0, std::log(3.F), 500});
  EXPECT_THAT(errorOf([&] { network.forward({x}, PassType::Test); }), HasSubstr("no sequence"));
  x.sequences = Ragged({0, 3});
  x.subSequences = Ragged({0, 2, 3});
  EXPECT_THAT(outputOf(network, {x}, PassType::Test), Pointwise(FloatNear(1e-6), {0.25, 0.75, 1.}));
}

TEST(CrossEntropy, IsFiniteForAnyLogitsAndIgnoresCoeff) {
  auto network = afterData(2, R"(
      layers { name: "p" type: "addto" active_type: "softmax" }
      layers { name: "label" type: "data" size: 2 }
      layers { type: "cross_entropy" input: ["p", "label"] coeff: 5 })");
  EXPECT_THAT(outputOf(network, {dense(2, {1, 1, 1000, -1000}), ids({0, 1})}, PassType::Test),
              Pointwise(FloatNear(1e-5), {std::log(2.), 64.}));
}

TEST(Dropout, MasksInTrainingAndScalesInTesting) {
  auto network = afterData(4000, R"(layers { type: "addto" drop_rate: 0.25 })");
  const Arguments ones = {dense(1, std::vector<float>(4000, 1))};
  const std::vector<float> first = outputOf(network, ones, PassType::Train);
  EXPECT_NEAR(std::ranges::count(first, 1.F), 3000, 100);
  EXPECT_EQ(std::ranges::count(first, 1.F) + std::ranges::count(first, 0.F), 4000);
  EXPECT_NE(outputOf(network, ones, PassType::Train), first);
  network.setTrainingStep(0);
  EXPECT_EQ(outputOf(network, ones, PassType::Train), first);
  EXPECT_THAT(outputOf(network, ones, PassType::Test), ::testing::Each(0.75F));
}

TEST(ErrorClipping, ClampsTheSummedGradientBeforeTheActivation) {
  auto network = afterData(3, R"(
      layers { name: "a" type: "addto" bias: true active_type: "square" error_clipping_threshold: 1 }
      layers { type: "addto" input: ["a", "a"] })");
  network.forward({dense(1, {1, 2, 3})}, PassType::Train);
  network.setOutputGrad({dense(1, {0.25, 0.75, -4}).value});
  network.backward();
  EXPECT_THAT(parameterNamed(network, "_a.wbias").gradient().sum().toVector<float>(),
              ElementsAre(1, 4, -6));
}

TEST(BatchNorm, MovesItsStatisticsOnlyInTraining) {
  auto network =
      afterData(1, R"(layers { name: "n" type: "batch_norm" moving_average_fraction: 0.75 })");
  network.randParameters();
  const Arguments batch = {dense(2, {2, 6})};
  const auto statistics = [&] {
    return std::pair(parameterNamed(network, "_n.w1").value().host<float>()[0],
                     parameterNamed(network, "_n.w2").value().host<float>()[0]);
  };
  EXPECT_THAT(outputOf(network, batch, PassType::Train), Pointwise(FloatNear(1e-5), {-1., 1.}));
  EXPECT_EQ(statistics(), std::pair(1.F, 1.F));
  network.getLayerOutput("x");  // runs the batch again
  network.forward(batch, PassType::GradientCheck);
  EXPECT_THAT(outputOf(network, batch, PassType::Test), Pointwise(FloatNear(1e-4), {1., 5.}));
  EXPECT_EQ(statistics(), std::pair(1.F, 1.F));
}

TEST(BatchNorm, KeepsItsPrecisionFarFromZero) {
  auto network = afterData(1, R"(layers { type: "batch_norm" })");
  network.randParameters();
  EXPECT_THAT(outputOf(network, {dense(2, {100001, 100003})}, PassType::Train),
              Pointwise(FloatNear(1e-4), {-1., 1.}));
}

TEST(Pool, AveragesWithOrWithoutThePadding) {
  for (const bool excludes : {true, false}) {
    NeuralNetwork network(parseModel(fmt::format(R"(
        layers {{ type: "data" size: 3 height: 1 width: 3 }}
        layers {{ type: "pool" pool {{ pool_type: "avg" size_x: 2 size_y: 1 stride: 2
                                      exclude_mode: {} }} }})",
                                                 excludes)));
    EXPECT_THAT(outputOf(network, {dense(1, {1, 3, 8})}, PassType::Test),
                ElementsAre(2, excludes ? 8 : 4));
  }
}

}  // namespace
}  // namespace paddle::test
