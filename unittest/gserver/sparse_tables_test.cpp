#include "math/cpu/threads.h"
#include "parameter/updater.h"
#include "proto/trainer_config.pb.h"
#include "unittest/devices.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

std::string lookup(const std::string& name, const std::string& ids, const std::string& table) {
  return fmt::format(
      R"(layers {{ name: "{}" type: "mixed" size: 4 inputs {{ input_layer_name: "{}"
           proj_conf {{ type: "table" }} param_attr {{ name: "{}" sparse_update: true }} }} }})",
      name, ids, table);
}

const std::string kFields = R"(
    layers { name: "label" type: "data" size: 9 }
    layers { name: "label2" type: "data" size: 9 }
    layers { name: "x" type: "data" size: 9 })" +
                            lookup("a", "label", "shared") + lookup("b", "label2", "shared") +
                            lookup("c", "label", "own");

TEST(Lookups, JoinTheConcatThatAloneReadsThem) {
  const ModelConfig model = parseModel(kFields + R"(
      layers { name: "h" type: "fc" size: 2 input: "x" }
      layers { name: "all" type: "concat" input: ["a", "h", "b", "c"] }
      input_layer_names: ["label", "label2", "x"] output_layer_names: ["all", "c"])");
  for (Device* device : {&cpu(), &isolatedDevice(), &gpuUnderTest()}) {
    NeuralNetwork planned(model, {.device = device});
    NeuralNetwork written(model, {.optimize = false});
    scatterParameters(planned, 1);
    scatterParameters(written, 1);
    for (const int64_t rows : {0, 5, 1000}) {
      const Arguments inputs = randomBatch(planned.config(), rows, 2);
      EXPECT_TRUE(sameResults(runOnce(planned, inputs, PassType::Train),
                              runOnce(written, inputs, PassType::Train), 1e-4F));
    }
    EXPECT_EQ(planned.timers().back().name, "a + b + all");
    EXPECT_THAT(errorOf([&] {
                  planned.forward({ids({1}), ids({9}), {randomTensor({1, 9}, 0)}}, PassType::Test);
                }),
                ::testing::AllOf(HasSubstr("'b'"), ::testing::Not(HasSubstr("'all'")),
                                 HasSubstr("row 0 of the batch has the id 9")));
  }
}

TEST(Lookups, OfManyTablesAreSharedOutAmongThreads) {
  std::string text = R"(layers { name: "label" type: "data" size: 9 })";
  std::string inputs;
  for (int i = 0; i < 13; ++i) {
    text += lookup(fmt::format("rows{}", i), "label", fmt::format("table{}", i));
    inputs += fmt::format(R"(input: "rows{}" )", i);
  }
  const ModelConfig model = parseModel(text + "layers { type: 'concat' " + inputs + "}");
  NeuralNetwork planned(model);
  NeuralNetwork written(model, {.optimize = false});
  scatterParameters(planned, 1);
  scatterParameters(written, 1);
  const Arguments batch = randomBatch(planned.config(), 1000, 2);
  setThreadCount(3);
  EXPECT_TRUE(sameResults(runOnce(planned, batch, PassType::Train),
                          runOnce(written, batch, PassType::Train), 1e-4F));
  setThreadCount(availableCores());
}

const std::string kOneTable = R"(layers { name: "id" type: "data" size: 3 }
    layers { name: "row" type: "embedding" size: 1 param_attr { name: "t" sparse_update: true } })";

void sendOnes(NeuralNetwork& network, const Argument& input) {
  network.forward({input}, PassType::Train);
  network.setOutputGrad({Tensor::of<float>({1, 1}).reshaped({2, 1})});
}

TEST(Lookups, FillTheCallersGradientStorage) {
  const Tensor storage = Tensor::zeros(cpu(), {3});
  NeuralNetwork network(parseModel(kOneTable), {.initParameter = [&](Parameter& each) {
                          each.setGradientStorage(storage);
                        }});
  sendOnes(network, ids({2, 2}));
  network.backward();
  EXPECT_THAT(storage.toVector<float>(), ElementsAre(0, 0, 2));
  sendOnes(network, ids({0, 2}));
  std::vector<float> seen;
  network.backward([&](Parameter&) { seen = storage.toVector<float>(); });
  EXPECT_THAT(seen, ElementsAre(1, 0, 3));
}

TEST(Lookups, LetTheCallerReuseItsIds) {
  NeuralNetwork network(parseModel(kOneTable), {.keepsStateBesideRows = true});
  const Argument input = ids({2, 2});
  sendOnes(network, input);
  network.backward();
  input.value.host<int64_t>()[0] = 0;
  sendOnes(network, input);
  network.backward();
  Gradient& gradient = parameterNamed(network, "t").gradient();
  EXPECT_FALSE(gradient.hasMemory());
  EXPECT_THAT(gradient.sum().toVector<float>(), ElementsAre(1, 0, 3));
}

TEST(Prefetch, ListsTheRowsOfEachSparseParameter) {
  NeuralNetwork network(parseModel(kFields + R"(
      layers { name: "wide" type: "fc" size: 2 input: "x"
               param_attr { name: "weights" sparse_update: true } }
      layers { name: "deep" type: "fc" size: 2 input: "a"
               param_attr { name: "whole" sparse_update: true } }
      input_layer_names: ["label", "label2", "x"] output_layer_names: ["b", "wide", "deep"])"));
  const Argument x{.sparse = {Ragged({0, 2, 2, 3}), Tensor::of<int64_t>({8, 0, 8}), {}, 9}};
  std::vector<std::string> needed;
  for (const auto& each : network.prefetch({ids({5, -1, 2}), ids({2, 7, 7}), x})) {
    needed.push_back(each.parameter->name() + (each.needsAll ? " all" : ""));
    for (const int64_t row : each.rows) needed.back() += fmt::format(" {}", row);
  }
  EXPECT_THAT(needed, ElementsAre("shared 2 5 7", "own 2 5", "weights 0 8", "whole all"));
  EXPECT_THAT(errorOf([&] {
                network.prefetch({ids({5, 9, 2}), ids({2, 7, 7}), x});
              }),
              HasSubstr("layer 'label': row 1 of the batch has the id 9"));
}

TEST(Prefetch, FollowsTheDataIntoNestedGroups) {
  const NeuralNetwork network(parseModel(R"(
      layers { name: "words" type: "data" size: 9 }
      layers { name: "topic" type: "data" size: 9 })" +
                                         lookup("a", "word", "of_words") +
                                         lookup("b", "inner_topic", "of_topics") + R"(
      layers { name: "sum" type: "addto" input: ["a", "b"] }
      input_layer_names: ["words", "topic"]
      sub_models { name: "inner" layer_names: ["a", "b", "sum"]
                   in_links { layer_name: "sentence" link_name: "word" }
                   memories { link_name: "inner_topic" boot_layer_name: "outer_topic" }
                   out_links { layer_name: "sum" link_name: "sums" } }
      sub_models { name: "outer" layer_names: "inner"
                   in_links { layer_name: "words" link_name: "sentence" }
                   memories { link_name: "outer_topic" boot_layer_name: "topic" }
                   out_links { layer_name: "sums" link_name: "all" } })"));
  const Argument words{Tensor::of<int64_t>({4, 1, 4}), Ragged({0, 3}), Ragged({0, 1, 3})};
  const std::vector<NeededRows> needed = network.prefetch({words, ids({6})});
  ASSERT_EQ(needed.size(), 2);
  EXPECT_THAT(needed[0].rows, ElementsAre(1, 4));
  EXPECT_THAT(needed[1].rows, ElementsAre(6));
}

TEST(SparseTables, KeepTheirValuesPackedForALayerThatNeedsThat) {
  const NeuralNetwork network(parseModel(R"(
      parameter_defaults { sparse_update: true }
      layers { name: "x" type: "data" size: 3 }
      layers { name: "y" type: "fc" size: 2 })"),
                              {.keepsStateBesideRows = true});
  EXPECT_NE(parameterNamed(network, "_y.w0").table(), nullptr);
  EXPECT_EQ(parameterNamed(network, "_y.wbias").table(), nullptr);
}

TEST(SparseTables, LeaveAProgramsViewsAloneUnlessAsked) {
  NeuralNetwork network(parseModel(R"(
      layers { name: "label" type: "data" size: 3 }
      layers { type: "embedding" size: 1 param_attr { name: "rows" sparse_update: true } }
      layers { type: "sum_cost" })"));
  const Tensor view = parameterNamed(network, "rows").value();
  OptimizationConfig settings;
  settings.set_learning_method("adagrad");
  settings.set_learning_rate(1);
  const auto updater = makeLocalUpdater(settings, network.getParameters());
  updater->start();
  updater->startPass(0);
  network.forward({ids({1})}, PassType::Train);
  updater->startBatch(1);
  network.backward([&](Parameter& parameter) { updater->update(parameter); });
  updater->finishBatch();
  EXPECT_THAT(view.host<float>(), ElementsAre(0, ::testing::FloatNear(-1, 1e-5F), 0));
}

}  // namespace
}  // namespace paddle::test
