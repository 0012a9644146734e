// Self-attention, positions, layer norm and GELU; and the dot products of pairs of fields.

#include "math/attention.h"

#include <fmt/core.h>

#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"
#include "unittest/math/instruction_sets.h"

namespace paddle::test {
namespace {

/// One layer named "y", on a data layer "x".
NeuralNetwork layerOn(int size, const std::string& fields) {
  return NeuralNetwork(parseModel(data("x", size) + "layers { name: 'y' " + fields + " }"), {});
}

Tensor attended(NeuralNetwork& network, const Argument& input) {
  return runOnce(network, {input}, PassType::Test).at("y");
}

void set(const NeuralNetwork& network, const std::string& name, const std::vector<float>& values) {
  parameterNamed(network, name).value().copyFrom(Tensor::of(values));
}

::testing::AssertionResult hasValues(const Tensor& got, const std::vector<float>& want,
                                     float tolerance = 1e-5F) {
  return allClose(got, Tensor::of(want), tolerance);
}

TEST(Gelu, IsWithinRoundingOfItsDefinition) {
  std::vector<float> z = {-1e20F, 1e20F, INFINITY, NAN};
  for (int i = -1000; i <= 1000; ++i) z.push_back(static_cast<float>(i) / 100);
  std::vector<float> exact;
  std::vector<float> byTanh;
  for (const double x : z) {
    exact.push_back(x * std::erfc(-x / std::sqrt(2)) / 2);
    byTanh.push_back(x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2);
  }
  for (const auto& [name, want] : {std::pair{"gelu", exact}, {"gelu_tanh", byTanh}}) {
    auto network = layerOn(z.size(), fmt::format("type: 'addto' active_type: '{}'", name));
    EXPECT_TRUE(hasValues(attended(network, dense(1, z)), want, 4e-7F)) << name;
  }
}

TEST(Gelu, FusesWithinTheLimitsOfAProgram) {
  std::string model = input("a", "size: 4");
  for (const char* name : {"gelu", "stanh", "sigmoid", "gelu_tanh", "gelu", "brelu", "softrelu"}) {
    model += fmt::format("layers {{ type: 'addto' active_type: '{}' }}", name);
  }
  NeuralNetwork fused(parseModel(model), {&cpu(), true});
  NeuralNetwork plain(parseModel(model), {&cpu(), false});
  const Arguments batch = randomBatch(plain.config(), 3, 1);
  EXPECT_TRUE(sameResults(runOnce(fused, batch, PassType::Train),
                          runOnce(plain, batch, PassType::Train), 1e-5F));
}

TEST(LayerNorm, NormalisesEachRowWhateverItsMean) {
  auto network = layerOn(2, "type: 'layer_norm' epsilon: 7");
  network.randParameters();
  const Argument rows = dense(3, {-1, 5, 100'006, 100'000, 8, 8});
  EXPECT_TRUE(hasValues(attended(network, rows), {-0.75, 0.75, 0.75, -0.75, 0, 0}));
  set(network, "_y.w0", {4, 8});
  set(network, "_y.wbias", {1, 2});
  EXPECT_TRUE(hasValues(attended(network, rows), {-2, 8, 4, -4, 1, 2}));
}

TEST(PositionEmbedding, CountsWithinTheInnermostSequences) {
  auto network = layerOn(1, "type: 'position_embedding' max_positions: 3");
  set(network, "_y.w0", {10, 20, 30});
  Argument steps = dense(5, {1, 2, 3, 4, 5});
  steps.sequences = Ragged({0, 5});
  EXPECT_THAT(errorOf([&] { attended(network, steps); }),
              HasSubstr("'x' has a sequence of 5 steps; expected at most max_positions, 3"));
  steps.subSequences = Ragged({0, 2, 2, 5});
  EXPECT_TRUE(hasValues(attended(network, steps), {11, 22, 13, 24, 35}));
}

TEST(PositionEmbedding, HasTrueSinusoidsFarIntoASequence) {
  constexpr int64_t kLength = 50'000;
  auto network = layerOn(3, "type: 'position_embedding'");
  const Tensor output =
      attended(network, {Tensor::zeros(cpu(), {kLength, 3}), Ragged({0, kLength})});
  for (const int64_t p : {int64_t{0}, int64_t{1}, kLength - 1}) {
    EXPECT_TRUE(hasValues(
        output.rowRange(p, p + 1),
        {float(std::sin(p)), float(std::cos(p)), float(std::sin(p / std::pow(10'000, 2. / 3)))}));
  }
}

TEST(SelfAttention, WeighsValuesByTheSoftmaxOfScores) {
  for (const bool causal : {false, true}) {
    auto network = layerOn(1, fmt::format("type: 'self_attention' causal: {}", causal));
    // Every query is ln 3, so the keys 0 and 1 share the weight as 1 to 3. The values are 1 and 5.
    set(network, "_y.w0", {0, 1, 4});
    set(network, "_y.w1", {10});
    set(network, "_y.wbias", {std::log(3.F), 0, 1, 0.5});
    Argument steps = dense(3, {0, 1, 2});
    steps.sequences = Ragged({0, 3});
    steps.subSequences = Ragged({0, 2, 2, 3});
    EXPECT_TRUE(hasValues(attended(network, steps), {causal ? 10.5F : 40.5F, 40.5, 90.5}));
  }
}

/// The output, and the gradient of the projections.
std::map<std::string, Tensor> attendOn(Device& device, const Tensor& projected,
                                       const Ragged& sequences, AttentionOptions options) {
  const Attended attended = attend(projected.to(device), sequences, options);
  const Tensor gradient = Tensor::zeros(device, projected.shape());
  attendBackward(attended, gradientFor(attended.output, 0).to(device), gradient);
  return {{"output", attended.output.to(cpu())}, {"gradient", gradient.to(cpu())}};
}

TEST(SelfAttention, InBlocksAgreesWithThePlainForm) {
  const Ragged sequences({0, 0, 1, 65, 215, 215, 264, 264});
  for (const int64_t headSize : {5, 32}) {
    for (const bool causal : {false, true}) {
      const Tensor projected = randomTensor({sequences.rows(), 3 * 2 * headSize}, 1, -2, 2);
      const auto want = attendOn(isolatedDevice(), projected, sequences, {2, causal});
      forEachInstructionSet([&] {
        EXPECT_TRUE(sameResults(attendOn(cpu(), projected, sequences, {2, causal}), want, 2e-5F));
      });
    }
  }
}

TEST(SelfAttention, GivesASequenceTheSameBitsInAnyBatch) {
  const Tensor projected = randomTensor({100, 24}, 1, -30, 30);  // scores far past exp's range
  projected.host<float>()[8] = NAN;                              // a key of the first sequence
  const Tensor together = attend(projected, Ragged({0, 7, 100}), {}).output;
  const Tensor alone = attend(projected.rowRange(7, 100), Ragged({0, 93}), {}).output;
  EXPECT_EQ(together.rowRange(7, 100).toVector<float>(), alone.toVector<float>());
  EXPECT_THAT(together.rowRange(0, 7).toVector<float>(), ::testing::Each(::testing::IsNan()));
}

TEST(PairwiseDot, ListsThePairsOrSumsThem) {
  const Argument row = dense(1, {1, 2, 3, 4, 5, 6, 0, -1});
  auto each = layerOn(8, "type: 'pairwise_dot' factor_size: 2");
  auto all = layerOn(8, "type: 'pairwise_dot_sum' factor_size: 2");
  EXPECT_TRUE(hasValues(attended(each, row), {11, 17, 39, -2, -4, -6}));
  EXPECT_TRUE(hasValues(attended(all, row), {55}));
}

TEST(PairwiseDot, AgreesWithThePlainFormOnManyFields) {
  const ModelConfig model =
      parseModel(input("a", "size: 459") + "layers { type: 'pairwise_dot' factor_size: 17 }");
  const Arguments batch = randomBatch(model, 30, 1);
  NeuralNetwork plain(model, {&isolatedDevice()});
  NeuralNetwork tuned(model, {&cpu()});
  const auto want = runOnce(plain, batch, PassType::Train);
  forEachInstructionSet(
      [&] { EXPECT_TRUE(sameResults(runOnce(tuned, batch, PassType::Train), want, 1e-4F)); });
}

TEST(TransformerLayers, SayWhatIsWrong) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"type: 'layer_norm' epsilon: 0", "epsilon is 0"},
      {"type: 'position_embedding' max_positions: 0", "max_positions is 0"},
      {"type: 'position_embedding'", "'x' is no sequence"},
      {"type: 'self_attention'", "'x' is no sequence"},
      {"type: 'self_attention' num_heads: 0", "num_heads is 0"},
      {"type: 'self_attention' num_heads: 4", "expected a divisor of its size, 6"},
      {"type: 'self_attention' param_attr { name: 'w' }", "list the input twice"},
      {"type: 'pairwise_dot'", "no factor_size"},
      {"type: 'pairwise_dot' factor_size: 6", "two or more vectors"},
      {"type: 'pairwise_dot_sum' factor_size: 4", "two or more vectors"},
  };
  for (const auto& mistake : mistakes) {
    const auto run = [&] {
      auto network = layerOn(6, mistake.first);
      attended(network, dense(1, {1, 2, 3, 4, 5, 6}));
    };
    EXPECT_THAT(errorOf(run), AllOf(HasSubstr("layer 'y'"), HasSubstr(mistake.second)));
  }
}

}  // namespace
}  // namespace paddle::test
