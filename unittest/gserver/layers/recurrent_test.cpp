// The recurrent layers against their formulas, in any number of lanes, and with carried state.

#include "gserver/machines/model_builder.h"
#include "math/cpu/threads.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using Values = std::vector<float>;

struct Kind {
  std::string type;
  int blocks;
};

const Kind kKinds[] = {{"recurrent", 1}, {"gated_recurrent", 3}, {"lstmemory", 4}};

std::string layerOf(const Kind& kind, const std::string& more = "", const std::string& name = "y") {
  return fmt::format(R"(layers {{ name: "{}" type: "{}" input: "x" active_type: "tanh" {} }})",
                     name, kind.type, more);
}

struct ScatteredNetwork : NeuralNetwork {
  explicit ScatteredNetwork(const std::string& model, NetworkOptions options = {})
      : NeuralNetwork(parseModel(model), std::move(options)) {
    scatterParameters(*this, 1);
  }

  Values valuesOf(const std::string& name) {
    return parameterNamed(*this, name).value().toVector<float>();
  }
  Tensor outputFor(const Argument& x) { return forward({x}, PassType::Test).front().value; }
};

float sigmoid(float z) { return 1 / (1 + std::exp(-z)); }

/// One sequence, value by value, with tanh for the candidate and otherwise sigmoids.
struct PlainCell {
  /// Column j of the row times the matrix that starts at `first` and has so many columns.
  float product(const Values& row, size_t first, size_t cols, size_t j) const {
    float sum = 0;
    for (size_t i = 0; i < row.size(); ++i) sum += row[i] * w[first + i * cols + j];
    return sum;
  }

  void step(const float* x) {
    const size_t n = h.size();
    const size_t cols = blocks == 3 ? 2 * n : blocks * n;
    const Values before = h;
    const auto z = [&](size_t j) { return x[j] + b[j] + product(before, 0, cols, j); };
    Values reset(n);
    for (size_t j = 0; j < n && blocks == 3; ++j) reset[j] = sigmoid(z(n + j)) * before[j];
    for (size_t j = 0; j < n; ++j) {
      if (blocks == 1) {
        h[j] = std::tanh(z(j));
      } else if (blocks == 3) {
        const float candidate = x[2 * n + j] + b[2 * n + j] + product(reset, 2 * n * n, n, j);
        h[j] = std::lerp(h[j], std::tanh(candidate), sigmoid(z(j)));
      } else {
        c[j] = std::tanh(z(j)) * sigmoid(z(n + j) + b[4 * n + j] * c[j]) +
               c[j] * sigmoid(z(2 * n + j) + b[5 * n + j] * c[j]);
        h[j] = sigmoid(z(3 * n + j) + b[6 * n + j] * c[j]) * sigmoid(c[j]);
      }
    }
  }

  int blocks;
  Values w, b, h, c;
};

TEST(RecurrentLayers, FollowTheirFormulasStraightThroughSubSequences) {
  constexpr int kUnits = 11;
  const Ragged sequences({0, 2, 2, 7, 8});
  for (const Kind& kind : kKinds) {
    for (const bool isReversed : {false, true}) {
      const int width = kind.blocks * kUnits;
      ScatteredNetwork network(data("x", width) +
                               layerOf(kind, isReversed ? "reversed: true" : ""));
      const Argument x{randomTensor({8, width}, 3), sequences, Ragged({0, 2, 4, 7, 8})};
      Values want(8 * kUnits);
      for (int64_t sample = 0; sample < sequences.count(); ++sample) {
        PlainCell cell{kind.blocks, network.valuesOf("_y.w0"), network.valuesOf("_y.wbias"),
                       Values(kUnits), Values(kUnits)};
        for (int64_t t = 0, length = sequences.length(sample); t < length; ++t) {
          const int64_t row = sequences.offsets()[sample] + (isReversed ? length - 1 - t : t);
          cell.step(&x.value.host<float>()[row * width]);
          std::ranges::copy(cell.h, want.begin() + row * kUnits);
        }
      }
      const Argument y = network.forward({x}, PassType::Test).front();
      EXPECT_TRUE(allClose(y.value, Tensor::of(want))) << kind.type << isReversed;
      EXPECT_EQ(y.sequenceLevels(), 2);
    }
  }
}

TEST(RecurrentLayers, GiveTheSameInAnyNumberOfLanes) {
  constexpr int kUnits = 72;
  const Ragged sequences({0, 90, 91, 91, 130, 140, 200, 203, 260, 320});
  const int threadsBefore = threadCount();
  for (const Kind& kind : kKinds) {
    // Only the second direction can take over its projection.
    const std::string model = input("in", "size: 5") +
                              fmt::format(R"(
        layers {{ name: "x" type: "fc" size: {0} }} {1}
        layers {{ name: "z" type: "fc" size: {0} input: "in" bias: false }}
        layers {{ name: "b" type: "{2}" active_type: "tanh" reversed: true }}
        layers {{ type: "concat" input: ["a", "b"] }})",
                                          kind.blocks * kUnits, layerOf(kind, "", "a"), kind.type);
    const Argument x{randomTensor({320, 5}, 3), sequences};
    setThreadCount(1);
    ScatteredNetwork plain(model, {.optimize = false});
    const auto want = runOnce(plain, {x}, PassType::Train);
    for (const int threads : {2, 3, 4}) {
      setThreadCount(threads);
      ScatteredNetwork network(model);
      EXPECT_TRUE(allClose(network.outputFor(x), want.at("__concat_0__"), 1e-4F));
      EXPECT_TRUE(sameResults(runOnce(network, {x}, PassType::Train), want, 1e-4F)) << kind.type;
      EXPECT_THAT(network.timers(),
                  ::testing::Contains(::testing::Field(&LayerTimers::name, "a + z + b")));
    }
  }
  setThreadCount(threadsBefore);
}

TEST(RecurrentLayers, CarryEachSamplesStatePastShortBatchesAndEmptySequences) {
  for (const Kind& kind : kKinds) {
    ScatteredNetwork network(data("x", kind.blocks * 3) + layerOf(kind));
    const Tensor x = randomTensor({4, kind.blocks * 3}, 3);
    const Tensor want = network.outputFor({x, Ragged({0, 4})});
    network.resetState();
    network.outputFor({x.rowRange(0, 2), Ragged({0, 0, 2})});
    EXPECT_TRUE(allClose(network.outputFor({x, Ragged({0, 4})}), want));
    EXPECT_TRUE(
        allClose(network.outputFor({x.rowRange(2, 3), Ragged({0, 0, 1})}), want.rowRange(2, 3)));
    EXPECT_TRUE(
        allClose(network.outputFor({x.rowRange(0, 1), Ragged({0, 0, 0, 1})}), want.rowRange(0, 1)));
    EXPECT_TRUE(
        allClose(network.outputFor({x.rowRange(3, 4), Ragged({0, 0, 1})}), want.rowRange(3, 4)));
  }
}

TEST(RecurrentLayers, CountTheCarriedOutputInTheWeightsGradient) {
  ScatteredNetwork network(data("x", 1) + R"(layers { name: "y" type: "recurrent" })");
  network.setState({{"y", {dense(1, {3}).value}}});
  network.forward({{dense(1, {1}).value, Ragged({0, 1})}}, PassType::Train);
  network.setOutputGrad({dense(1, {2}).value});
  network.backward();
  EXPECT_THAT(parameterNamed(network, "_y.w0").gradient().sum().toVector<float>(), ElementsAre(6));
}

TEST(RecurrentLayers, StepLayersComputeOneStepOfTheirTwins) {
  for (const auto& [kind, type] : {std::pair(kKinds[1], "gru_step"), {kKinds[2], "lstm_step"}}) {
    ScatteredNetwork network(data("x", kind.blocks * 3) + data("before", 3) +
                             layerOf({type}, R"(input: "before" bias: true)"));
    const Values before = {0.5F, -1, 0.25F};
    PlainCell cell{kind.blocks, Values(36), network.valuesOf("_y.wbias"), before, before};
    if (kind.blocks == 3) cell.w = network.valuesOf("_y.w0");
    if (kind.blocks == 4) cell.b.insert(cell.b.begin(), 12, 0);
    const Tensor x = randomTensor({1, kind.blocks * 3}, 3);
    cell.step(x.host<float>().data());
    EXPECT_TRUE(allClose(network.forward({{x}, dense(1, before)}, PassType::Test).front().value,
                         Tensor::of(cell.h)));
  }
}

TEST(RecurrentLayers, RefuseWhatTheyCannotRun) {
  const auto refusalOf = [](int size, const std::string& layer) {
    return errorOf([&] { completeModel(parseModel(data("x", size) + "layers {" + layer + "}")); });
  };
  EXPECT_THAT(refusalOf(6, R"(type: "lstmemory")"), HasSubstr("size 6; expected a multiple of 4"));
  EXPECT_THAT(refusalOf(6, R"(type: "gated_recurrent" active_gate_type: "softmax")"),
              HasSubstr("active_gate_type is 'softmax'"));
  EXPECT_THAT(refusalOf(1, R"(type: "recurrent" active_type: "sequence_softmax")"),
              HasSubstr("a single row"));
  EXPECT_THAT(refusalOf(6, R"(type: "gru_step" input: ["x", "x"])"), HasSubstr("expected 2"));

  const Argument x{randomTensor({2, 4}, 3), Ragged({0, 2})};
  ScatteredNetwork reversed(data("x", 4) + layerOf(kKinds[2], "reversed: true"));
  EXPECT_THAT(errorOf([&] { reversed.outputFor({x.value}); }), HasSubstr("is no sequence"));
  reversed.resetState();
  EXPECT_THAT(errorOf([&] { reversed.outputFor(x); }), HasSubstr("'y' is reversed"));
  ScatteredNetwork network(data("x", 4) + layerOf(kKinds[2]));
  network.setState({{"y", {x.value}}});
  EXPECT_THAT(errorOf([&] { network.outputFor(x); }), HasSubstr("carried state of layer 'y'"));
}

}  // namespace
}  // namespace paddle::test
