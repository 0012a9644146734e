#include "gserver/machines/model_builder.h"
#include "gserver/machines/network_types.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

std::string task(const std::string& name) {
  return fmt::format(R"(
      layers {{ name: "x{0}" type: "data" size: 3 }}
      layers {{ name: "guess{0}" type: "fc" size: 2 active_type: "softmax" param_attr {{ name: "w" }} }}
      layers {{ name: "label{0}" type: "data" size: 2 }}
      layers {{ name: "cost{0}" type: "cross_entropy" input: ["guess{0}", "label{0}"] }}
      evaluators {{ name: "error" type: "classification_error" input_layers: ["guess{0}", "label{0}"] }})",
                     name);
}

std::string twoTasks() {
  return task("A") + task("B") + R"(type: "multi_nn"
      sub_models { name: "a" layer_names: ["xA", "guessA", "labelA", "costA"] }
      sub_models { name: "b" layer_names: ["xB", "guessB", "labelB", "costB"] })";
}

TEST(SubModels, HaveTheirOwnEndsAndEvaluators) {
  const ModelConfig model = completeModel(parseModel(twoTasks()));
  EXPECT_TRUE(model.input_layer_names().empty());
  EXPECT_THAT(model.sub_models(2).input_layer_names(), ElementsAre("xB", "labelB"));
  EXPECT_THAT(model.sub_models(2).output_layer_names(), ElementsAre("costB"));
  EXPECT_THAT(model.sub_models(2).evaluator_names(), ElementsAre("error"));
  EXPECT_EQ(completeModel(NeuralNetwork(model).config()).DebugString(), model.DebugString());
}

TEST(SubModels, SumTheGradientOfASharedParameterAndSkipOneWithNoRows) {
  const auto network = makeNetwork(parseModel(twoTasks()));
  scatterParameters(*network, 1);
  const Arguments full = randomBatch(network->config(), 4, 1);
  const Arguments none = randomBatch(network->config(), 0, 1);
  const auto gradientOf = [&](const Arguments& a, const Arguments& b) {
    return runOnce(*network, {a[0], a[1], b[2], b[3]}, PassType::Train).at("w");
  };
  Gradient parts(cpu(), {3, 2});
  parts.add(gradientOf(full, none));
  parts.add(gradientOf(none, full));
  const auto evaluator = network->makeEvaluator();
  network->eval(*evaluator);
  EXPECT_THAT(evaluator->report(), ::testing::StartsWith("error=0 error="));
  EXPECT_TRUE(allClose(gradientOf(full, full), parts.sum()));
}

TEST(SubModels, AreChecked) {
  const auto errorFor = [](const std::string& text) {
    return errorOf([&] { completeModel(parseModel(text)); });
  };
  EXPECT_THAT(errorFor(twoTasks() + R"(layers { name: "c" type: "addto" input: "xA" }
                                       sub_models { name: "c" layer_names: "c" })"),
              HasSubstr("layer 'xA' belongs to sub-model 'a', not 'c'"));
  EXPECT_THAT(errorFor(twoTasks() + R"(layers { name: "c" type: "data" size: 1 })"),
              HasSubstr("layer 'c' is in none of the model's sub-models"));
  EXPECT_THAT(errorFor(task("A") + R"(sub_models { name: "a" })"), HasSubstr("'multi_nn'"));
  EXPECT_THAT(errorFor(task("A") + R"(type: "multinn")"), HasSubstr("did you mean 'multi_nn'"));
}

constexpr const char* kFront = R"(
    layers { name: "x" type: "data" size: 3 }
    layers { name: "hidden" type: "fc" size: 4 active_type: "tanh" })";
constexpr const char* kBack = R"(
    layers { name: "guess" type: "fc" size: 2 active_type: "softmax" }
    layers { name: "label" type: "data" size: 2 }
    layers { name: "cost" type: "cross_entropy" input: ["guess", "label"] })";

TEST(Agent, JoinsTwoNetworksAsIfTheyWereOne) {
  NeuralNetwork whole(parseModel(std::string(kFront) + kBack));
  NeuralNetwork front(parseModel(kFront), {.device = &isolatedDevice()});
  NeuralNetwork back(
      parseModel(R"(layers { name: "shown" type: "agent" size: 4 })" + std::string(kBack)));
  for (NeuralNetwork* network : {&whole, &front, &back}) scatterParameters(*network, 1);
  const Arguments batch = randomBatch(whole.config(), 5, 1);
  const auto want = runOnce(whole, batch, PassType::Train);

  EXPECT_THAT(errorOf([&] { back.forward({batch[1]}, PassType::Train); }),
              HasSubstr("'shown' is read, but is connected to no network"));
  EXPECT_THAT(errorOf([&] { back.connect("shown", front, "x"); }), HasSubstr("has size 4, but"));
  back.connect("shown", front, "hidden");
  front.forward({batch[0]}, PassType::Train);
  EXPECT_TRUE(allClose(back.forward({batch[1]}, PassType::Train)[0].value, want.at("cost")));
  back.backward();
  front.backward();
  EXPECT_TRUE(
      allClose(parameterNamed(front, "_hidden.w0").gradient().sum(), want.at("_hidden.w0")));
}

TEST(ExternalConfig, LeavesLayersToAnotherEngine) {
  NeuralNetwork network(parseModel(R"(
      layers { name: "x" type: "data" size: 3 }
      layers { name: "theirs" type: "some_other_engines" size: 2 input: "x" }
      layers { type: "addto" active_type: "square" }
      input_layer_names: "theirs"
      external_config { layer_names: "theirs" })"));
  EXPECT_THAT(network.forward({dense(1, {2, 3})}, PassType::Test)[0].value.toVector<float>(),
              ElementsAre(4, 9));
}

}  // namespace
}  // namespace paddle::test
