#include "gserver/layers/fixed_weights.h"

#include <future>

#include "gserver/machines/shared_network.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

// Convolutions that are direct, by Winograd's method from some batch size on, grouped and shared.
const char* const kNetwork = R"(
  layers { name: "x" type: "data" size: 432 height: 12 width: 12 }
  layers { name: "stem" type: "conv" num_filters: 48 active_type: "brelu"
           conv { filter_size: 3 padding: 1 } }
  layers { name: "wide" type: "conv" num_filters: 48 bias: false param_attr { name: "twice" }
           conv { filter_size: 3 padding: 1 } }
  layers { name: "norm" type: "batch_norm" }
  layers { name: "sum" type: "addto" input: ["norm", "stem"] active_type: "brelu" }
  layers { name: "again" type: "conv" num_filters: 48 active_type: "tanh"
           param_attr { name: "twice" } conv { filter_size: 3 padding: 1 } }
  layers { name: "apart" type: "conv" num_filters: 48 active_type: "relu"
           conv { filter_size: 3 stride: 2 groups: 48 } }
  layers { name: "scores" type: "fc" size: 21 }
  output_layer_names: ["sum", "scores"])";

void scatterWidely(NeuralNetwork& network, uint64_t seed) {
  scatterParameters(network, seed);
  fill(parameterNamed(network, "_norm.w2").value(), 0.01);  // so that values pass the ceiling
}

TEST(FixedWeights, GiveWhatTheConfigAsWrittenDoesAtAnyBatchSizeAndAfterAChange) {
  const ModelConfig model = parseModel(kNetwork);
  SharedNetwork fixed(model, {});
  NeuralNetwork plain(model, {.optimize = false});
  for (const uint64_t seed : {1, 2}) {
    fixed.changeWeights([&](NeuralNetwork& network) { scatterWidely(network, seed); });
    scatterWidely(plain, seed);
    for (const int64_t rows : {1, 7, 0, 60, 1}) {
      const Arguments inputs = randomBatch(plain.config(), rows, seed);
      const Arguments got = fixed.forward(inputs, PassType::Test);
      const Arguments want = plain.forward(inputs, PassType::Test);
      EXPECT_TRUE(sameResults({{"sum", got[0].value}, {"scores", got[1].value}},
                              {{"sum", want[0].value}, {"scores", want[1].value}}, 2e-3))
          << rows << " rows";
    }
  }
}

TEST(FixedWeights, ServeThreadsThatPackThemAtOnce) {
  const ModelConfig model = parseModel(kNetwork);
  SharedNetwork origin(model, {});
  const auto scatter = [](NeuralNetwork& network) { scatterWidely(network, 1); };
  origin.changeWeights(scatter);
  const Arguments inputs = randomBatch(origin.config(), 7, 1);
  const Tensor want = origin.forward(inputs, PassType::Test)[1].value;
  const auto serve = [&] {
    SharedNetwork own(model, origin);
    for (int call = 0; call < 3; ++call) {
      if (call == 1) own.changeWeights(scatter);  // to the same values, but the packed ones go
      const Tensor got = own.forward(inputs, PassType::Test)[1].value;
      EXPECT_TRUE(sameResults({{"scores", got}}, {{"scores", want}}, 1e-4));
    }
  };
  std::vector<std::future<void>> threads(3);
  for (auto& thread : threads) thread = std::async(std::launch::async, serve);
  for (auto& thread : threads) thread.get();
}

TEST(FixedWeights, ArePackedOnceUntilTheyAreCleared) {
  const Tensor weights = Tensor::of(std::vector<float>{3}).reshaped({1, 1});
  const Tensor one = Tensor::of(std::vector<float>{1}).reshaped({1, 1});
  FixedWeights fixed;
  const auto product = [&] {
    const Tensor result = Tensor::empty(cpu(), {1, 1});
    fixed.multiply(one, weights, result);
    return result.toVector<float>().front();
  };
  EXPECT_EQ(product(), 3);
  fill(weights, 4);
  fixed.add(weights);
  EXPECT_EQ(product(), 4);
  fill(weights, 5);
  EXPECT_EQ(product(), 4);
  fixed.clear();
  EXPECT_EQ(product(), 5);
}

}  // namespace
}  // namespace paddle::test
