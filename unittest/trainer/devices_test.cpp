#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include "math/device.h"
#include "math/gpu/gpu_device.h"
#include "math/transfers.h"
#include "parameter/updater.h"
#include "proto/trainer_config.pb.h"
#include "trainer/tally.h"
#include "unittest/devices.h"
#include "unittest/support.h"

namespace paddle::test {
namespace {

constexpr int64_t kSamples = 7;

template <class Message>
Message parsed(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

Tensor someIds(int64_t count, int64_t limit, uint64_t seed) {
  std::vector<int64_t> ids(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = static_cast<int64_t>(Random(seed).below(limit, i));
  return Tensor::of(ids);
}

/// A classifier of the input "x". Its `device` fields count only if the layers are placed.
struct Model {
  const char* name;
  const char* layers;
  Argument (*input)(uint64_t seed);

  ModelConfig config() const {
    return parsed<ModelConfig>(fmt::format(R"(
        layers {{ name: "y" type: "data" size: 2 }} {}
        layers {{ name: "guess" type: "fc" size: 2 active_type: "softmax" device: 1 }}
        layers {{ type: "cross_entropy" input: ["guess", "y"] device: 1 }}
        evaluators {{ name: "error" type: "classification_error" input_layers: ["guess", "y"] }}
        evaluators {{ name: "auc" type: "last-column-auc" input_layers: ["guess", "y"] }}
        evaluators {{ name: "loss" type: "log_loss" input_layers: ["guess", "y"] }}
        evaluators {{ name: "f" type: "precision_recall" input_layers: ["guess", "y"] }}
        input_layer_names: ["y", "x"])",
                                           layers));
  }
};

std::ostream& operator<<(std::ostream& out, const Model& model) { return out << model.name; }

Argument denseRows(uint64_t seed) { return {randomTensor({kSamples, 32}, seed)}; }
Argument idRows(uint64_t seed) { return {someIds(kSamples, 32, seed)}; }
Argument words(uint64_t seed) {
  return {someIds(20, 32, seed), Ragged({0, 3, 4, 9, 11, 12, 18, 20})};
}
Argument sparseRows(uint64_t seed) {
  return {.sparse = {words(seed).sequences, words(seed).value, randomTensor({20, 1}, seed), 32}};
}

constexpr std::array kModels = {
    Model{"Mlp", R"(layers { name: "x" type: "data" size: 32 }
                    layers { type: "fc" size: 5 active_type: "relu" device: 0 }
                    layers { type: "fc" size: 4 active_type: "tanh" })",
          denseRows},
    Model{"Cnn", R"(layers { name: "x" type: "data" size: 32 height: 4 width: 4 }
                    layers { type: "conv" num_filters: 16 active_type: "relu" conv { filter_size: 2 } }
                    layers { type: "conv" num_filters: 16 conv { filter_size: 2 } device: 0 }
                    layers { type: "pool" pool { size_x: 2 stride: 2 } device: 0 })",
          denseRows},
    Model{"Lstm", R"(layers { name: "x" type: "data" size: 32 }
                     layers { name: "e" type: "embedding" size: 8 }
                     layers { name: "a" type: "lstmemory" device: 0 }
                     layers { name: "b" type: "lstmemory" input: "e" reversed: true device: 1 }
                     layers { type: "concat" input: ["a", "b"] }
                     layers { type: "seqlastins" })",
          words},
    Model{"Table", R"(layers { name: "x" type: "data" size: 32 }
                      layers { type: "embedding" size: 4 active_type: "tanh" device: 0
                               param_attr { sparse_update: true device: -1 } })",
          idRows},
    Model{"Wide", R"(layers { name: "x" type: "data" size: 32 }
                     layers { type: "fc" size: 4 param_attr { sparse_update: true } })",
          sparseRows},
    Model{"GrowingTable", R"(layers { name: "x" type: "data" holds_keys: true }
                             layers { type: "embedding" size: 4 device: 0 })",
          idRows},
};

class Session {
 public:
  Session(const Model& model, NetworkOptions options)
      : network(model.config(), std::move(options)), tally(network), model_(model) {
    network.randParameters();
    updater_ = makeLocalUpdater(parsed<OptimizationConfig>(R"(algorithm: "sgd" batch_size: 7
                                    learning_method: "adagrad" learning_rate: 0.05)"),
                                network.getParameters());
    updater_->start();
    updater_->startPass(0);
  }

  void train(int batches) {
    for (; batches > 0; --batches, ++seed_) {
      tally.addTraining(network, {{{someIds(kSamples, 2, ~seed_)}, model_.input(seed_)}, kSamples},
                        {});
      updater_->startBatch(kSamples);
      network.backward([&](Parameter& parameter) { updater_->update(parameter); });
      updater_->finishBatch();
    }
  }

  NeuralNetwork network;
  Tally tally;

 private:
  const Model& model_;
  std::unique_ptr<ParameterUpdater> updater_;
  uint64_t seed_ = 0;
};

void expectSameTraining(const Model& model, NetworkOptions options) {
  Session want(model, {});
  options.keepsStateBesideRows = true;
  Session got(model, std::move(options));
  want.train(5);
  got.train(5);
  EXPECT_NEAR(got.tally.averageCost(), want.tally.averageCost(), 1e-4);
  for (const std::string& key : want.tally.evaluator().getNames()) {
    EXPECT_NEAR(got.tally.evaluator().getValue(key), want.tally.evaluator().getValue(key), 1e-4)
        << key;
  }
  for (size_t i = 0; const auto& parameter : want.network.getParameters()) {
    EXPECT_TRUE(allClose(got.network.getParameters()[i++]->value(), parameter->value(), 1e-3F))
        << parameter->name();
  }
}

class Gpus : public ::testing::TestWithParam<Model> {};

TEST_P(Gpus, AreNotWaitedForUntilAFigureIsRead) {
  Session run(GetParam(), {.device = &gpuUnderTest(), .keepsStateBesideRows = true});
  run.train(1);
  const int64_t before = waitCount();
  run.train(4);
  EXPECT_EQ(waitCount(), before);
  EXPECT_GT(run.tally.averageCost(), 0);
  EXPECT_THAT(run.tally.evaluation(), HasSubstr("error="));
  EXPECT_EQ(waitCount(), before + 1);
}

TEST_P(Gpus, TrainAsTheHostDoes) { expectSameTraining(GetParam(), {.device = &gpuUnderTest()}); }

TEST_P(Gpus, ShareABatchAndTrainAlike) {
  expectSameTraining(GetParam(), {.device = &simulatedGpu(0),
                                  .moreDevices = {&simulatedGpu(1), &simulatedGpu(2)}});
}

TEST_P(Gpus, TakeTheirOwnLayersAndTrainAlike) {
  expectSameTraining(GetParam(), {.placesLayers = simulatedGpu, .waitsAfterEachStep = true});
}

INSTANTIATE_TEST_SUITE_P(Models, Gpus, ::testing::ValuesIn(kModels),
                         ::testing::PrintToStringParamName());

std::vector<std::string_view> devicesOfParameters(const Model& model) {
  const NeuralNetwork network(model.config(), {.placesLayers = simulatedGpu});
  std::vector<std::string_view> names;
  for (const auto& parameter : network.getParameters()) {
    names.push_back(parameter->value().device().name());
  }
  return names;
}

TEST(PlacedLayers, HaveTheirParametersUnlessThoseSayOtherwise) {
  EXPECT_THAT(devicesOfParameters(kModels[0]), ElementsAre("simulated:0", "simulated:0", "cpu",
                                                           "cpu", "simulated:1", "simulated:1"));
  EXPECT_THAT(devicesOfParameters(kModels[3]), ElementsAre("cpu", "simulated:1", "simulated:1"));
}

TEST(SharedBatches, MakeTheFirstGpuWaitForNothing) {
  Session run(kModels[3], {.device = &simulatedGpu(0), .moreDevices = {&simulatedGpu(1)}});
  run.train(1);
  const int64_t before = waitCount();
  run.train(2);
  EXPECT_EQ(waitCount(), before);
}

TEST(SharedBatches, NumberRowsFromTheStartOfTheWhole) {
  NeuralNetwork network(parsed<ModelConfig>(R"(layers { name: "x" type: "data" size: 1 }
                                               layers { type: "max" output_max_index: true })"),
                        {.device = &simulatedGpu(0), .moreDevices = {&simulatedGpu(1)}});
  const Argument rows = {Tensor::of<float>({1, 2, 3, 4}).reshaped({4, 1}), Ragged({0, 2, 4})};
  EXPECT_THAT(network.forward({rows}, PassType::Test)[0].value.toVector<float>(),
              ElementsAre(1, 3));
}

TEST(SteadyBatches, AreReplayedForwardAndBackward) {
  auto& device = dynamic_cast<gpu::GpuDevice&>(gpuUnderTest());
  Session run(kModels[1], {.device = &device});
  run.train(20);  // the inputs take turns in a few buffers, and each turn is recorded
  const int64_t before = device.replayCounts().replays;
  run.train(4);
  EXPECT_EQ(device.replayCounts().replays, before + 8);
}

TEST(Uploads, LeaveIdsOnTheHostToo) {
  const Tensor ids = Tensor::of<int64_t>({4, 5, 6});
  const Tensor view = upload(ids, simulatedGpu()).rowRange(1, 3);
  ids.host<int64_t>()[1] = 0;
  const int64_t before = waitCount();
  EXPECT_THAT(view.toVector<int64_t>(), ElementsAre(5, 6));
  EXPECT_THAT(errorOf([&] { checkIds(view, 0, 5); }), HasSubstr("row 1 of the batch has the id 6"));
  EXPECT_EQ(waitCount(), before);
  EXPECT_THAT(view.clone().toVector<int64_t>(), ElementsAre(5, 6));
  EXPECT_EQ(waitCount(), before + 1);
}

TEST(DeferredReads, KeepEachBatchsValuesAndNameTheOneAtFault) {
  DeferredReads reads;
  const DeferredReads::Scope scope(&reads);
  const Tensor values = Tensor::empty(simulatedGpu(), {200'000, 1});  // each needs a page
  std::vector<float> seen;
  for (const int batch : {1, 2, 3}) {
    fill(values, static_cast<float>(batch));
    checkLater(values, [&](const std::vector<float>& found) {
      require(found.back() < 3, "too large");
      seen.push_back(found.back());
    });
    reads.finishBatch(fmt::format("batch {}", batch));
  }
  EXPECT_TRUE(seen.empty());
  EXPECT_EQ(errorOf([&] { reads.settle(); }), "batch 3: too large");
  EXPECT_THAT(seen, ElementsAre(1, 2));
}

TEST(Memory, ThatRunsOutNamesTheLayerAndTheSizes) {
  NeuralNetwork network(parsed<ModelConfig>(R"(layers { name: "x" type: "data" size: 1 }
                                               layers { name: "huge" type: "fc" size: 2000000 })"),
                        {.device = &simulatedGpu(), .trainable = false});
  const Argument rows = {Tensor::zeros(cpu(), {20'000'000, 1})};
  EXPECT_THAT(errorOf([&] { network.forward({rows}, PassType::Test); }),
              AllOf(HasSubstr("out of memory"), HasSubstr("[20000000, 2000000] on simulated:0"),
                    HasSubstr("layer 'huge'")));
}

}  // namespace
}  // namespace paddle::test
