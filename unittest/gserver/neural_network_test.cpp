#include "math/cpu/threads.h"
#include "math/primitives.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

constexpr const char* kClassifier = R"(
    layers { name: "x" type: "data" size: 2 }
    layers { name: "frozen" type: "fc" size: 2 bias: false param_attr { is_static: true } }
    layers { name: "first" type: "fc" size: 2 bias: false param_attr { name: "tied" } active_type: "relu" }
    layers { name: "middle" type: "fc" size: 2 active_type: "tanh" }
    layers { name: "guess" type: "fc" size: 2 bias: false param_attr { name: "tied" }
             active_type: "softmax" }
    layers { name: "aside" type: "fc" size: 1 bias: false input: "x" }
    layers { name: "label" type: "data" size: 2 }
    layers { name: "cost" type: "cross_entropy" input: ["guess", "label"] })";

class Classifier : public ::testing::Test {
 protected:
  Classifier() { scatterParameters(network, 1); }

  NeuralNetwork network{parseModel(kClassifier)};
  Arguments batch = {dense(3, {1, 2, -3, 4, 5, -6}), ids({0, 1, 1})};
};

TEST_F(Classifier, UpdatesEachParameterOnceAfterItsLastUse) {
  const auto want = runOnce(network, batch, PassType::Train);
  std::vector<std::string> order;
  network.forward(batch, PassType::Train);
  network.backward([&](Parameter& parameter) {
    order.push_back(parameter.name());
    EXPECT_TRUE(allClose(parameter.gradient().sum(), want.at(parameter.name()), 0));
    // No later step may read the value.
    parameter.value().copyFrom(Tensor::of(std::vector<float>(parameter.size(), NAN)));
  });
  EXPECT_THAT(order, ElementsAre("_aside.w0", "_middle.wbias", "_middle.w0", "tied"));
}

TEST(Backward, LeavesAProductToTheUpdateOnlyWhileItsSidesStand) {
  const OnThisThread alone;
  const ModelConfig model = parseModel(R"(layers { name: "x" type: "data" size: 200 }
      layers { name: "a" type: "fc" size: 200 active_type: "relu" param_attr { name: "tied" } }
      layers { name: "b" type: "fc" size: 200 active_type: "relu" param_attr { name: "own" } }
      layers { name: "c" type: "fc" size: 200 active_type: "relu" param_attr { name: "tied" } })");
  NeuralNetwork planned(model);
  NeuralNetwork written(model, {.optimize = false});
  scatterParameters(planned, 1);
  scatterParameters(written, 1);
  const Arguments batch = randomBatch(planned.config(), 3, 2);
  const auto want = runOnce(written, batch, PassType::Train);
  planned.forward(batch, PassType::Train);
  planned.setOutputGrad({gradientFor(want.at("c"), 0)});
  planned.backward([&](Parameter& parameter) {
    EXPECT_EQ(parameter.gradient().onlyProduct() != nullptr, parameter.name() == "own");
    fill(parameter.value(), NAN);
    EXPECT_TRUE(allClose(parameter.gradient().sum(), want.at(parameter.name()), 1e-3F));
  });
}

TEST(Backward, FillsTheCallersStorageBeforeTheUpdate) {
  const OnThisThread alone;
  const Tensor storage = Tensor::zeros(cpu(), {200, 200});
  NeuralNetwork network(
      parseModel(R"(layers { name: "x" type: "data" size: 200 }
      layers { name: "y" type: "fc" size: 200 bias: false active_type: "sigmoid" })"),
      {.initParameter = [&](Parameter& own) { own.setGradientStorage(storage); }});
  const Tensor ones = Tensor::of(std::vector<float>(200, 1)).reshaped({1, 200});
  fill(network.getParameters().front()->value(), 0);
  network.forward({{ones}}, PassType::Train);
  network.setOutputGrad({ones});
  std::vector<float> seen;
  network.backward([&](Parameter&) { seen = storage.toVector<float>(); });
  EXPECT_EQ(seen, std::vector<float>(200 * 200, 0.25));
}

TEST_F(Classifier, SkipsLayersThatNeedOrGetNoGradient) {
  runOnce(network, batch, PassType::Train);
  for (const LayerTimers& timers : network.timers()) {
    EXPECT_GT(timers.forward.count, 0);
    EXPECT_EQ(timers.backward.count == 0, timers.name == "frozen" || timers.name == "aside");
  }
}

TEST_F(Classifier, AddsToGradientsUntilTheyAreCleared) {
  std::vector<float> twice = runOnce(network, batch, PassType::Train).at("tied").toVector<float>();
  for (float& value : twice) value *= 2;
  network.forward(batch, PassType::Train);
  network.backward();
  EXPECT_TRUE(allClose(runOnce(network, batch, PassType::Train).at("tied"), Tensor::of(twice)));
}

TEST_F(Classifier, GivesAnyLayersOutputEvenBetweenForwardAndBackward) {
  ModelConfig probed = network.config();
  probed.add_output_layer_names("middle");
  NeuralNetwork reference(probed);
  scatterParameters(reference, 1);
  const Tensor want = runOnce(network, batch, PassType::Train).at("tied");

  network.forward(batch, PassType::Train);
  EXPECT_TRUE(allClose(network.getLayerOutput("middle").value,
                       reference.forward(batch, PassType::Test)[1].value));
  network.backward();
  EXPECT_TRUE(allClose(parameterNamed(network, "tied").gradient().sum(), want));
  EXPECT_EQ(errorOf([&] { network.getLayerOutput("midle"); }),
            "unknown layer 'midle'; did you mean 'middle'?");
}

TEST_F(Classifier, RefusesCallsOutOfOrder) {
  EXPECT_THAT(errorOf([&] { network.backward(); }), HasSubstr("needs a forward pass"));
  network.forward(batch, PassType::Test);
  EXPECT_THAT(errorOf([&] { network.backward(); }), HasSubstr("that is no test"));
  network.forward(batch, PassType::Train);
  EXPECT_THAT(errorOf([&] { network.setOutputGrad({batch[0].value}); }),
              HasSubstr("'cost' has the shape [3, 2]; expected floats of the shape [3, 1]"));
  network.backward();
  EXPECT_THAT(errorOf([&] { network.backward(); }), HasSubstr("no backward yet"));
  network.onPassEnd();
  EXPECT_THAT(errorOf([&] { network.getLayerOutput("cost"); }), HasSubstr("needs a forward pass"));
}

TEST_F(Classifier, NamesTheLayerThatBadInputReaches) {
  const auto errorFor = [&](const Arguments& inputs) {
    return errorOf([&] { network.forward(inputs, PassType::Train); });
  };
  EXPECT_EQ(errorFor({batch[0], ids({0, 1, 2})}),
            "row 2 of the batch has the id 2; expected 0 to 1\n"
            "Layer stack trace, innermost first:\n"
            "  forward of layer 'cost' (multi-class-cross-entropy)");
  EXPECT_THAT(errorFor({batch[0], ids({0})}), HasSubstr("'guess' has 3 rows and 'label' 1"));
  EXPECT_EQ(errorFor({batch[1], batch[1]}),
            "layer 'frozen' (fc): input 'x' holds ids; expected dense values");
  EXPECT_THAT(errorFor({batch[0], batch[0]}),
              HasSubstr("'label' holds dense values; expected ids"));
  EXPECT_EQ(errorFor({dense(1, {1, 2, 3}), ids({0})}),
            "layer 'x' (data): it is given rows of 3 values; expected 2");
}

TEST_F(Classifier, FindsWhereANaNBegins) {
  network.forward(batch, PassType::Train);
  EXPECT_EQ(network.findNonFinite(), std::nullopt);
  parameterNamed(network, "_middle.wbias").value().host<float>()[1] = NAN;
  EXPECT_THAT(*network.findNonFinite(),
              AllOf(HasSubstr("layer 'middle' (fc) is the first"), HasSubstr("'_middle.wbias'")));
  batch[0].value.host<float>()[0] = INFINITY;
  EXPECT_THAT(*network.findNonFinite(), HasSubstr("the data of layer 'x'"));
}

TEST(NeuralNetwork, UsesTheStorageThatTheCallerSupplies) {
  std::vector<float> memory = {1, 2, -1, 3, 4, -1};
  NetworkOptions options{.trainable = false};
  options.initParameter = [&](Parameter& parameter) {
    if (parameter.name() != "w") return;
    parameter.setValueStorage(Tensor::borrow(memory.data(), {2, 2}, DType::Float32, 3));
  };
  NeuralNetwork network(parseModel(R"(layers { type: "data" size: 2 }
                                      layers { type: "fc" size: 2 param_attr { name: "w" } })"),
                        options);
  memory[0] = 5;
  EXPECT_THAT(network.forward({dense(1, {1, 10})}, PassType::Test)[0].value.toVector<float>(),
              ElementsAre(35, 42));
}

TEST(NeuralNetwork, DrawsAnewForEachTestBatchAndAlikeForEachTest) {
  NeuralNetwork network(
      parseModel(R"(layers { type: "data" size: 2 } layers { type: "sampling_id" })"));
  const auto draw = [&] {
    const Argument halves = dense(64, std::vector<float>(128, 0.5F));
    return network.forward({halves}, PassType::Test)[0].value.toVector<int64_t>();
  };
  const std::vector<int64_t> first = draw();
  EXPECT_NE(draw(), first);
  network.onPassEnd();
  EXPECT_EQ(draw(), first);
}

TEST(NeuralNetwork, NamesADataLayerThatIsReadButNotFed) {
  NeuralNetwork network(parseModel(kClassifier + std::string(R"(input_layer_names: "x")")));
  EXPECT_THAT(errorOf([&] {
                network.forward({dense(1, {1, 2})}, PassType::Test);
              }),
              HasSubstr("the data layer 'label' is read, but no data feeds it"));
}

TEST(Evaluators, AreCombinedAndCountTotalsOverBatches) {
  NeuralNetwork network(parseModel(R"(
      layers { name: "p" type: "data" size: 3 }
      layers { name: "label" type: "data" size: 3 }
      layers { name: "weight" type: "data" size: 1 }
      layers { name: "marks" type: "data" size: 3 }
      evaluators { type: "classification_error" input_layers: ["p", "label"] }
      evaluators { name: "top" type: "classification_error" input_layers: ["p", "label", "weight"] top_k: 2 }
      evaluators { name: "multi" type: "classification_error" input_layers: ["p", "marks"] })"),
                        {.device = &isolatedDevice()});
  const auto evaluator = network.makeEvaluator();
  const auto feed = [&](const Arguments& batch) {
    network.forward(batch, PassType::Test);
    network.eval(*evaluator);
  };
  feed({dense(1, {0.6, 0.3, 0.1}), ids({0}), dense(1, {1}), dense(1, {1, 0, 0})});
  feed({dense(3, {0.6, 0.3, 0.1, 0.6, 0.3, 0.1, 0.4, 0.4, 0.2}), ids({1, 2, 1}),
        dense(3, {1, 2, 1}), dense(3, {0, 1, 1, 1, 0, 1, 0, 1, 0})});
  EXPECT_EQ(evaluator->report(), "classification_error=0.75  top_2_error=0.4 multi=1.25 ");
  EXPECT_THAT(evaluator->getNames(), ElementsAre("classification_error", "top", "multi"));
  EXPECT_EQ(evaluator->getValue("top"), 0.4);
  EXPECT_EQ(evaluator->getType("multi"), "classification_error");
  EXPECT_EQ(errorOf([&] { evaluator->getValue("other"); }), "No such key other");

  const auto merged = network.makeEvaluator();
  merged->addTotals(evaluator->totals());
  EXPECT_EQ(merged->report(), evaluator->report());
  evaluator->start();
  EXPECT_EQ(evaluator->getValue("top"), 0);
}

}  // namespace
}  // namespace paddle::test
