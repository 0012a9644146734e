#include "math/device.h"
#include "unittest/draws.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

/// Writes a network of 4 x 4 images whose layers read any earlier ones of the right size.
class RandomNetwork {
 public:
  explicit RandomNetwork(uint64_t seed) : draws_(seed) {
    text_ = R"(layers { name: "0" type: "data" size: 48 height: 4 width: 4 })";
    for (int64_t left = draws_.between(2, 9); left > 0; --left) addLayer();
    text_ += fmt::format(R"(
        layers {{ name: "p" type: "fc" size: 3 active_type: "softmax" }}
        layers {{ name: "label" type: "data" size: 3 }}
        layers {{ name: "cost" type: "cross_entropy" input: ["p", "label"] }}
        output_layer_names: ["cost", "{}"])",
                         draws_.oneIn(4) ? "p" : std::to_string(anyLayer()));
  }

  const std::string& text() const { return text_; }

 private:
  int64_t anyLayer() { return draws_.between(0, std::ssize(channels_) - 1); }

  int64_t anyLayerWith(int64_t channels) {
    int64_t layer = anyLayer();
    while (channels_[layer] != channels) layer = anyLayer();
    return layer;
  }

  std::string finishing() {
    return fmt::format(R"(active_type: "{}" drop_rate: {} error_clipping_threshold: {})",
                       draws_.among({"", "", "relu", "relu", "tanh", "softsign", "sigmoid", "abs"}),
                       draws_.oneIn(8) ? 0.3 : 0, draws_.oneIn(10) ? 0.1 : 0);
  }

  void addLayer() {
    const int64_t source = draws_.oneIn(4) ? anyLayer() : std::ssize(channels_) - 1;
    int64_t channels = channels_[source];
    const std::string bias = draws_.among({" bias: true ", " bias: false "});
    std::string body;
    switch (draws_.between(0, 7)) {
      case 0:
      case 1:
      case 2:
        channels = draws_.among({3, 8, 16});
        body =
            fmt::format(
                R"(type: "conv" num_filters: {} shared_biases: {} conv {{ filter_size: 3 padding: 1 }})",
                channels, !draws_.oneIn(5)) +
            bias + finishing();
        break;
      case 3:
      case 4:
        body = R"(type: "batch_norm")" + bias + finishing();
        break;
      case 5:
        body = R"(type: "pool" pool { pool_type: "avg" size_x: 3 padding: 1 })";
        break;
      case 6:
        body = fmt::format(R"(type: "addto" input: "{}")", anyLayerWith(channels)) + bias +
               finishing();
        break;
      default:
        channels += 3;
        body = R"(type: "concat" input: "0" )" + finishing();
    }
    text_ +=
        fmt::format("\nlayers {{ name: \"{}\" {} input: \"{}\" }}", channels_.size(), body, source);
    channels_.push_back(channels);
  }

  Draws draws_;
  std::vector<int64_t> channels_ = {3};
  std::string text_;
};

TEST(Passes, ChangeNoResultOfRandomNetworks) {
  for (int seed = 0; seed < 200; ++seed) {
    const RandomNetwork random(seed);
    NeuralNetwork planned(parseModel(random.text()));
    NeuralNetwork asWritten(planned.config(), {.optimize = false});
    scatterParameters(planned, seed);
    scatterParameters(asWritten, seed);
    const Arguments inputs = randomBatch(planned.config(), 3, seed);
    for (const PassType pass : {PassType::Train, PassType::Test}) {
      ASSERT_TRUE(
          sameResults(runOnce(planned, inputs, pass), runOnce(asWritten, inputs, pass), 1e-3F))
          << "seed " << seed << ":\n"
          << random.text();
    }
    ASSERT_TRUE(allClose(inputs[0].value, randomBatch(planned.config(), 3, seed)[0].value, 0));
  }
}

constexpr const char* kResidualBlock = R"(
    layers { name: "x" type: "data" size: 48 height: 4 width: 4 }
    layers { name: "stem" type: "conv" num_filters: 16 conv { filter_size: 1 } active_type: "relu" }
    layers { name: "conv" type: "conv" num_filters: 16 conv { filter_size: 1 } bias: false }
    layers { name: "norm" type: "batch_norm" }
    layers { name: "sum" type: "addto" input: ["stem", "norm"] active_type: "relu" }
    layers { name: "pool" type: "pool" pool { size_x: 2 stride: 2 } }
    layers { name: "hidden" type: "fc" size: 5 active_type: "tanh" }
    layers { name: "guess" type: "fc" size: 3 active_type: "softmax" bias: false }
    layers { name: "label" type: "data" size: 3 }
    layers { name: "cost" type: "cross_entropy" input: ["guess", "label"] })";

TEST(Passes, FuseAResidualBlock) {
  NeuralNetwork network(parseModel(kResidualBlock));
  runOnce(network, randomBatch(network.config(), 2, 1), PassType::Train);
  std::vector<std::string> steps;
  for (const LayerTimers& timers : network.timers()) {
    steps.push_back(
        fmt::format("{}: {} {}", timers.name, timers.forward.count, timers.backward.count));
  }
  // "hidden" is the one change of layout, and the product with its bias and tanh; the softmax of
  // "guess" does not run backward.
  EXPECT_THAT(steps, ElementsAre("stem: 1 1", "conv: 1 1", "norm + sum: 1 1", "pool: 1 1",
                                 "hidden: 2 2", "guess: 2 1", "cost: 1 1"));
}

TEST(Passes, FuseAChainOfAnyLength) {
  std::string text = R"(layers { type: "data" size: 4 })";
  for (int i = 0; i < 40; ++i) {
    text += fmt::format(R"(layers {{ type: "addto" bias: {} active_type: "{}" }})", i % 16 < 4,
                        i % 2 == 0 ? "stanh" : "softrelu");
  }
  NeuralNetwork planned(parseModel(text));
  NeuralNetwork asWritten(planned.config(), {.optimize = false});
  const Arguments inputs = randomBatch(planned.config(), 3, 1);
  EXPECT_TRUE(sameResults(runOnce(planned, inputs, PassType::Train),
                          runOnce(asWritten, inputs, PassType::Train), 1e-5F));
  EXPECT_LT(planned.timers().size(), 12);
}

TEST(Arena, DoesNotGrowInSteadyTraining) {
  NeuralNetwork network(parseModel(kResidualBlock));
  const Arguments inputs = randomBatch(network.config(), 8, 1);
  const auto reservedAfter = [&](int batches) {
    for (int i = 0; i < batches; ++i) runOnce(network, inputs, PassType::Train);
    return cpu().arena().reservedBytes();
  };
  const int64_t warm = reservedAfter(5);
  EXPECT_EQ(reservedAfter(10), warm);
}

}  // namespace
}  // namespace paddle::test
