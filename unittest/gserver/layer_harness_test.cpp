// Every case of layers/*_cases.cpp, on each device, with and without the plan passes.

#include <set>

#include "gserver/layers/core/operators.h"
#include "gserver/layers/core/projections.h"
#include "gserver/machines/model_builder.h"
#include "math/device.h"
#include "unittest/devices.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

constexpr int64_t kRows = 6;

/// What `runOnce` differentiates: each cost times its coeff, each other output times its gradient.
double objective(NeuralNetwork& network, const Arguments& inputs) {
  const Arguments outputs = network.forward(inputs, PassType::GradientCheck);
  double total = 0;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!outputs[i].isDense()) continue;
    const auto layer = std::ranges::find(
        network.config().layers(), network.config().output_layer_names(i), &LayerConfig::name);
    const bool isCost = layerTypes().get(layer->type()).role == LayerType::Role::Cost;
    const std::vector<float> values = outputs[i].value.toVector<float>();
    const std::vector<float> weights = gradientFor(outputs[i].value, i).toVector<float>();
    for (size_t j = 0; j < values.size(); ++j) {
      total += values[j] * (isCost ? layer->coeff() : weights[j]);
    }
  }
  return total;
}

/// Compares a sample of the elements with central differences. An element next to a kink, where the
/// two one-sided slopes differ, is passed over; but most must count.
void checkGradient(NeuralNetwork& network, const Arguments& inputs, Parameter& parameter,
                   const std::vector<float>& analytic) {
  constexpr float kStep = 4e-3F;
  const std::vector<float> values = parameter.value().toVector<float>();
  const auto objectiveWith = [&](int64_t index, float step) {
    std::vector<float> moved = values;
    moved[index] += step;
    parameter.value().copyFrom(Tensor::of(moved));
    return objective(network, inputs);
  };
  std::vector<int64_t> sample = Random(1).permutation(parameter.size());
  sample.resize(std::min<size_t>(sample.size(), 12));
  size_t compared = 0;
  for (const int64_t index : sample) {
    const double above = objectiveWith(index, kStep);
    const double below = objectiveWith(index, -kStep);
    const double centre = objectiveWith(index, 0);
    const double numeric = (above - below) / (2 * kStep);
    const double tolerance = 0.01 * std::max(0.3, std::abs(numeric));
    const bool agrees = std::abs(analytic[index] - numeric) <= tolerance;
    if (!agrees && std::abs(above - 2 * centre + below) / (2 * kStep) > tolerance) continue;
    EXPECT_TRUE(agrees) << parameter.name() << "[" << index << "] has the gradient "
                        << analytic[index] << ", want " << numeric;
    ++compared;
  }
  EXPECT_GT(2 * compared, sample.size()) << parameter.name();
}

class EveryLayer : public ::testing::TestWithParam<LayerCase> {
 protected:
  static std::unique_ptr<NeuralNetwork> make(Device& device, bool optimize) {
    auto network = std::make_unique<NeuralNetwork>(parseModel(GetParam().model),
                                                   NetworkOptions{&device, optimize});
    scatterParameters(*network, 1);
    return network;
  }

  template <class Check>
  static void inEverySetting(const Check& check) {
    for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
      for (const bool optimize : {false, true}) {
        SCOPED_TRACE(fmt::format("on {}, optimized: {}", device->name(), optimize));
        check(*make(*device, optimize));
      }
    }
  }
};

TEST_P(EveryLayer, HasTheGradientOfItsOutput) {
  if (!GetParam().hasTrueGradient) GTEST_SKIP() << "its own test checks what backward gives";
  inEverySetting([](NeuralNetwork& network) {
    const Arguments inputs = randomBatch(network.config(), kRows, 2);
    const auto results = runOnce(network, inputs, PassType::GradientCheck);
    for (const auto& parameter : network.getParameters()) {
      if (parameter->isStatic()) continue;
      checkGradient(network, inputs, *parameter, results.at(parameter->name()).toVector<float>());
    }
  });
}

TEST_P(EveryLayer, AgreesWithItsPlainForm) {
  for (const PassType pass : {PassType::Train, PassType::Test}) {
    const auto plain = make(isolatedDevice(), false);
    const Arguments inputs = randomBatch(plain->config(), kRows, 2);
    const auto want = runOnce(*plain, inputs, pass);
    inEverySetting([&](NeuralNetwork& network) {
      EXPECT_TRUE(sameResults(runOnce(network, inputs, pass), want, 1e-4F));
    });
  }
}

TEST_P(EveryLayer, TakesAnEmptyBatch) {
  inEverySetting([](NeuralNetwork& network) {
    const auto results = runOnce(network, randomBatch(network.config(), 0, 2), PassType::Train);
    for (const auto& parameter : network.getParameters()) {
      if (parameter->isStatic()) continue;
      EXPECT_THAT(results.at(parameter->name()).toVector<float>(), ::testing::Each(0.F));
    }
  });
}

TEST_P(EveryLayer, IsUnchangedByASecondCompletion) {
  const ModelConfig complete = completeModel(parseModel(GetParam().model));
  EXPECT_EQ(completeModel(complete).DebugString(), complete.DebugString());
}

INSTANTIATE_TEST_SUITE_P(Cases, EveryLayer, ::testing::ValuesIn(layerCases()),
                         [](const auto& test) { return test.param.name; });

TEST(LayerHarness, HasACaseForEveryRegisteredType) {
  // A group's layer and links compute nothing, and are tested with groups.
  std::set<std::string> layers = {"recurrent_layer_group", "scatter_agent", "gather_agent"};
  std::set<std::string> projections;
  std::set<std::string> operators;
  for (const LayerCase& entry : layerCases()) {
    const ModelConfig model = completeModel(parseModel(entry.model));
    for (const LayerConfig& layer : model.layers()) {
      layers.insert(layer.type());
      for (const auto& input : layer.inputs()) projections.insert(input.proj_conf().type());
      for (const auto& operation : layer.operator_confs()) operators.insert(operation.type());
    }
  }
  for (const std::string& name : layerTypes().names()) {
    EXPECT_TRUE(layers.contains(layerTypes().get(name).name)) << "no case for the layer " << name;
  }
  for (const std::string& name : projectionTypes().names()) {
    EXPECT_TRUE(projections.contains(name)) << "no case for the projection " << name;
  }
  for (const std::string& name : operatorTypes().names()) {
    EXPECT_TRUE(operators.contains(name)) << "no case for the operator " << name;
  }
}

}  // namespace
}  // namespace paddle::test
