#include <fmt/format.h>

#include "gserver/layers/selection.h"
#include "math/cpu/threads.h"
#include "unittest/draws.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

/// Writes a group as a text config has it.
class Group {
 public:
  explicit Group(std::string name = "loop", std::string wiring = "")
      : name_(std::move(name)), wiring_(std::move(wiring)) {}

  Group& in(const std::string& outer, const std::string& inner) {
    return wire(fmt::format(R"(in_links {{ layer_name: "{}" link_name: "{}" }})", outer, inner));
  }
  Group& out(const std::string& inner, const std::string& outer) {
    return wire(fmt::format(R"(out_links {{ layer_name: "{}" link_name: "{}" }})", inner, outer));
  }
  Group& memory(const std::string& name, const std::string& of, const std::string& boot = "") {
    return wire(
        fmt::format(R"(memories {{ link_name: "{}" layer_name: "{}" {} }})", name, of, boot));
  }
  Group& fixed(const std::string& outer, const std::string& inner) {
    return memory(inner, inner, fmt::format(R"(boot_layer_name: "{}")", outer));
  }
  Group& layer(const std::string& name, const std::string& body) {
    layers_ += fmt::format("\nlayers {{ name: \"{}\" {} }}", name, body);
    return wire(fmt::format(R"(layer_names: "{}")", name));
  }
  Group& nest(const Group& inner) {
    layers_ += inner.text();
    return wire(fmt::format(R"(layer_names: "{}")", inner.name_));
  }

  std::string text() const {
    return fmt::format("{}\nsub_models {{ name: \"{}\" is_recurrent_layer_group: true {} }}\n",
                       layers_, name_, wiring_);
  }

 private:
  Group& wire(const std::string& text) {
    wiring_ += "\n  " + text;
    return *this;
  }

  std::string name_;
  std::string wiring_;
  std::string layers_;
};

std::string fc(int size, const std::vector<std::string>& inputs, const char* activation = "tanh") {
  return fmt::format(R"(type: "fc" size: {} active_type: "{}" input: ["{}"])", size, activation,
                     fmt::join(inputs, R"(", ")"));
}

/// Ends in the layer "context".
Group& attend(Group& group, const std::string& query, bool isAdditive) {
  group.layer("spread", fmt::format(R"(type: "expand" input: ["{}", "keys"])", query));
  group.layer("match", isAdditive ? R"(type: "addto" active_type: "tanh" input: ["spread", "keys"])"
                                  : R"(type: "dot_prod" input: ["keys", "spread"])");
  return group.layer("weights", fc(1, {"match"}, "sequence_softmax") + " bias: false")
      .layer("scaled", R"(type: "scaling" input: ["weights", "keys"])")
      .layer("context", R"(type: "average" average_strategy: "sum" input: "scaled")");
}

std::string attentionCase(bool isAdditive) {
  Group group;
  group.in("x", "row").fixed("source", "keys").memory("before", "state").out("state", "states");
  attend(group, "before", isAdditive).layer("state", fc(19, {"row", "context"}));
  return input("x", "size: 2", "sequence") + input("source", "size: 19", "sequence") + group.text();
}

/// The first group makes a nested sequence, since each of its steps gives a sequence.
std::string nestedCase(const std::string& direction) {
  Group maker("maker");
  maker.in("x", "row").fixed("x", "all").out("part", "nested");
  maker.layer("rows", R"(type: "expand" input: ["row", "all"])")
      .layer("part", fc(2, {"rows", "all"}));
  Group inner("inner", direction);
  inner.in("piece", "item").memory("last", "now", R"(boot_layer_name: "carried")");
  inner.layer("now", fc(3, {"item", "last"})).out("now", "nows");
  Group outer("outer", direction);
  outer.in("nested", "piece").memory("carried", "end").nest(inner).out("nows", "result");
  outer.layer("end", R"(type: "seqlastins" size: 3 input: "nows")");
  return input("x", "size: 2", "sequence") + maker.text() + outer.text() +
         R"(output_layer_names: "result")";
}

const bool kCases = addLayerCases({
    {"group_boots",
     input("x", "size: 2", "sequence") + R"(layers { name: "mean" type: "average" input: "x" })" +
         Group("loop", "reversed: true")
             .in("x", "row")
             .in("mean", "same")
             .memory("one", "state", R"(boot_layer_name: "mean")")
             .memory("two", "state",
                     R"(boot_bias_parameter_name: "b" boot_bias_active_type: "tanh")")
             .layer("state", fc(2, {"row", "same", "one", "two"}))
             .layer("shown", fc(3, {"state", "same"}, "softmax"))
             .out("shown", "result")
             .text()},
    {"group_lstm", input("x", "size: 8", "sequence") +
                       Group()
                           .in("x", "row")
                           .memory("h", "step")
                           .memory("c", "cell")
                           .layer("z", fc(8, {"row", "h"}, "linear"))
                           .layer("step", R"(type: "lstm_step" size: 2 input: ["z", "c"])")
                           .layer("cell", R"(type: "get_output" size: 2
                               inputs { input_layer_name: "step" input_layer_argument: "state" })")
                           .out("step", "outputs")
                           .out("cell", "cells")
                           .text() +
                       R"(output_layer_names: ["outputs", "cells"])"},
    {"group_additive_attention", attentionCase(true)},
    {"group_dot_attention", attentionCase(false)},
    {"group_nested", nestedCase("")},
    {"group_nested_reversed", nestedCase("reversed: true")},
});

/// A step whose layers read any earlier ones, memories and inputs of every kind among them.
std::string randomGroup(Draws& draws) {
  const int64_t count = draws.between(1, 7);
  const auto anyLayer = [&] { return std::to_string(draws.between(0, count - 1)); };
  Group group("loop", draws.oneIn(3) ? "reversed: true" : "");
  group.in("x", "row").in("label_sequence", "tag").fixed("mean", "same").fixed("x", "keys");
  std::vector<std::string> known = {"row", "same"};
  for (int64_t i = draws.between(0, 2); i > 0; --i) {
    known.push_back(fmt::format("memory{}", i));
    group.memory(known.back(), anyLayer(), draws.oneIn(2) ? R"(boot_layer_name: "mean")" : "");
  }
  const auto any = [&] { return known[draws.between(0, std::ssize(known) - 1)]; };
  const int64_t attentionAt = draws.between(0, 2 * count);
  for (int64_t i = 0; i < count; ++i) {
    if (i == attentionAt) {
      attend(group, any(), draws.oneIn(2));
      known.emplace_back("context");
    }
    std::string body = draws.oneIn(2) ? fc(3, {any()}) : fc(3, {any(), any()});
    if (draws.oneIn(12))
      body = fmt::format(R"(type: "batch_norm" size: 3 epsilon: 1 input: "{}")", any());
    if (draws.oneIn(5)) body += " drop_rate: 0.3";
    if (draws.oneIn(8)) body += " error_clipping_threshold: 0.1";
    known.push_back(std::to_string(i));
    group.layer(known.back(), body);
  }
  group.layer("p", fc(3, {any()}, "softmax")).out("p", "guess").out(anyLayer(), "other");
  if (draws.oneIn(2)) group.layer("inside", R"(type: "cross_entropy" input: ["p", "tag"])");
  return input("x", "size: 3", "sequence") + data("label_sequence", 3) +
         R"(layers { name: "mean" type: "average" input: "x" })" + group.text() +
         R"(layers { name: "cost" type: "cross_entropy" input: ["guess", "label_sequence"] }
            output_layer_names: ["cost", "other"])";
}

Arguments batchOfLengths(const ModelConfig& model, const std::vector<int64_t>& lengths) {
  std::vector<int64_t> offsets = {0};
  for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
  Arguments batch = randomBatch(model, offsets.back(), 3);
  for (Argument& input : batch) input.sequences = Ragged(offsets);
  return batch;
}

class Groups : public ::testing::Test {
 protected:
  ~Groups() override { setThreadCount(threadsBefore_); }

  /// A running sum, so each value shows which rows came before it.
  static Group sums(const std::string& wiring = "") {
    Group group("loop", wiring);
    group.in("x", "row").memory("before", "sum").out("sum", "result");
    return group.layer("sum", R"(type: "addto" size: 1 input: ["row", "before"])");
  }

  static Argument sequences(const std::vector<float>& values, const std::vector<int64_t>& offsets) {
    return {dense(std::ssize(values), values).value, Ragged(offsets)};
  }

 private:
  int threadsBefore_ = threadCount();
};

TEST_F(Groups, GiveTheSameWithAnyPlanAndThreadCount) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Draws draws(seed);
    const std::string text = randomGroup(draws);
    SCOPED_TRACE(text);
    std::vector<int64_t> lengths(13);
    for (int64_t& length : lengths) length = draws.between(0, 5);
    const auto run = [&](bool optimize, int threads) {
      setThreadCount(threads);
      NeuralNetwork network(parseModel(text), {.optimize = optimize});
      scatterParameters(network, seed);
      if (seed % 3 == 0) network.keepLayerOutput("0");
      auto results = runOnce(network, batchOfLengths(network.config(), lengths), PassType::Train);
      if (seed % 3 == 0) results["kept"] = network.getLayerOutput("0").value;
      return results;
    };
    const auto want = run(false, 1);
    ASSERT_TRUE(sameResults(run(true, 1), want, 2e-4F));
    ASSERT_TRUE(sameResults(run(seed % 2 == 0, 3), want, 2e-4F));
  }
}

TEST_F(Groups, GiveASampleWhatItGetsAlone) {
  NeuralNetwork network(parseModel(attentionCase(true)));
  scatterParameters(network, 1);
  const Arguments batch = batchOfLengths(network.config(), {2, 0, 5, 1, 5, 3, 4, 2, 1});
  const Argument together = network.forward(batch, PassType::Test).front();
  for (int64_t i = 0; i < together.samples(); ++i) {
    const Arguments alone = {sampleRange(batch[0], i, i + 1), sampleRange(batch[1], i, i + 1)};
    EXPECT_TRUE(allClose(network.forward(alone, PassType::Test).front().value,
                         sampleRange(together, i, i + 1).value));
  }
}

TEST_F(Groups, StartEachReversedSampleAtItsOwnEnd) {
  NeuralNetwork network(parseModel(data("x", 1) + sums("reversed: true").text()));
  const Argument result =
      network.forward({sequences({1, 2, 10, 20, 30}, {0, 2, 2, 5})}, PassType::Test)[0];
  EXPECT_THAT(result.value.toVector<float>(), ElementsAre(3, 2, 60, 50, 30));
  EXPECT_THAT(result.sequences.offsets(), ElementsAre(0, 2, 2, 5));
}

TEST_F(Groups, ReverseSubSequencesAndKeepEmptyOnesWithTheirSample) {
  Group group("loop", "reversed: true");
  group.in("x", "part").memory("before", "sum").out("sum", "result");
  group.layer("row", R"(type: "average" average_strategy: "sum" input: "part")");
  group.layer("sum", R"(type: "addto" size: 1 input: ["row", "before"])");
  Argument nested = sequences({1, 2, 4, 8}, {0, 3, 4});
  nested.subSequences = Ragged({0, 1, 3, 3, 4}).withSampleStarts({0, 3, 4});
  for (const bool optimize : {false, true}) {
    NeuralNetwork network(parseModel(data("x", 1) + group.text()), {.optimize = optimize});
    const Argument result = network.forward({nested}, PassType::Test)[0];
    EXPECT_THAT(result.value.toVector<float>(), ElementsAre(7, 6, 0, 8));
    EXPECT_THAT(result.sequences.offsets(), ElementsAre(0, 3, 4));
  }
}

TEST_F(Groups, TrainOnFiftyThousandSteps) {
  constexpr int kSteps = 50'000;
  const std::string front = data("raw", 1) + R"(layers { name: "x" type: "addto" bias: true })";
  NeuralNetwork network(parseModel(
      front + sums().text() + R"(layers { name: "last" type: "seqlastins" input: "result" })"));
  const Argument ones = sequences(std::vector(kSteps, 1.F), {0, kSteps});
  EXPECT_THAT(network.forward({ones}, PassType::Train)[0].value.toVector<float>(),
              ElementsAre(kSteps));
  network.setOutputGrad({dense(1, {1}).value});
  network.backward();
  EXPECT_THAT(parameterNamed(network, "_x.wbias").gradient().sum().toVector<float>(),
              ElementsAre(kSteps));
}

TEST_F(Groups, ShowAnInnerLayerStepByStep) {
  NeuralNetwork network(parseModel(data("x", 1) + sums().text()));
  network.forward({sequences({1, 2, 10, 20, 30}, {0, 2, 5})}, PassType::Test);
  EXPECT_THAT(network.getLayerOutput("sum").value.toVector<float>(), ElementsAre(10, 1, 30, 3, 60));
}

TEST_F(Groups, RunOnceWhatNoMemoryConcerns) {
  Group group;
  group.in("x", "row").memory("before", "state").out("shown", "result");
  group.layer("front", fc(2, {"row"})).layer("state", fc(2, {"front", "before"}));
  group.layer("shown", fc(2, {"state"}));
  NeuralNetwork network(parseModel(data("x", 1) + group.text()));
  network.forward({sequences(std::vector(40, 1.F), {0, 40})}, PassType::Test);
  std::map<std::string, int64_t> calls;
  for (const LayerTimers& timers : network.timers()) calls[timers.name] = timers.forward.count;
  EXPECT_EQ(calls.at("front"), 1);
  EXPECT_EQ(calls.at("shown"), 1);
  EXPECT_EQ(calls.at("state"), 1 + 40);
}

TEST_F(Groups, TakeSparseRows) {
  Group group;
  group.in("sparse_sequence", "row").memory("before", "state").out("state", "result");
  const ModelConfig model = parseModel(data("sparse_sequence", 9) +
                                       group.layer("state", fc(2, {"row", "before"})).text());
  const auto run = [&](bool optimize, bool isDense) {
    NeuralNetwork network(model, {.optimize = optimize});
    scatterParameters(network, 1);
    const Argument rows = batchOfLengths(model, {2, 0, 4}).front();
    return runOnce(network, {isDense ? rows.with(toDense(rows.sparse)) : rows}, PassType::Train);
  };
  EXPECT_TRUE(sameResults(run(false, false), run(false, true), 1e-5F));
  EXPECT_TRUE(sameResults(run(true, false), run(false, true), 1e-5F));
}

TEST_F(Groups, NameBothInputsAndTheSampleThatDiffers) {
  NeuralNetwork network(parseModel(data("x", 1) + data("y", 1) + sums().in("y", "other").text()));
  const Arguments batch = {sequences({1, 2, 3, 4}, {0, 1, 3, 4}),
                           sequences({1, 2, 3, 4}, {0, 1, 2, 4})};
  EXPECT_THAT(errorOf([&] { network.forward(batch, PassType::Test); }),
              HasSubstr("sample 1 of the batch has 2 steps in 'x' and 1 in 'y'"));
}

TEST_F(Groups, TraceAnErrorToItsStepEvenIfTheLayerLeftTheLoop) {
  Group group = sums().layer("shares", R"(type: "sum_to_one_norm" input: "row")");
  NeuralNetwork network(parseModel(data("x", 1) + group.text()));
  const Argument x = sequences({1, 2, -3, 4}, {0, 4});
  EXPECT_THAT(errorOf([&] { network.forward({x}, PassType::Test); }),
              ::testing::EndsWith("Layer stack trace, innermost first:\n"
                                  "  forward of layer 'shares' (sum_to_one_norm)\n"
                                  "  forward of step 2 of group 'loop'\n"
                                  "  forward of layer 'loop' (recurrent_layer_group)"));
}

TEST_F(Groups, NameTheSampleAsTheBatchHasIt) {
  Group group;
  group.in("x", "part").in("y", "other").out("sum", "result");
  group.layer("sum", R"(type: "addto" input: ["part", "other"])");
  NeuralNetwork network(parseModel(data("x", 1) + data("y", 1) + group.text()));
  Arguments batch = {sequences({1, 2, 3, 4}, {0, 1, 4}), sequences({1, 2, 3, 4}, {0, 1, 4})};
  batch[0].subSequences = Ragged({0, 1, 2, 4});
  batch[1].subSequences = Ragged({0, 1, 3, 4});
  EXPECT_THAT(errorOf([&] { network.forward(batch, PassType::Test); }),
              HasSubstr("sample 1 of the batch has 1 rows in 'part' and 2 in 'other'"));
}

TEST_F(Groups, NameTheStepOfTheFirstInfinity) {
  Group group = sums().layer("grown", R"(type: "addto" active_type: "exponential" input: "sum")");
  NeuralNetwork network(parseModel(data("x", 1) + group.text()));
  network.forward({sequences({40, 40, 40, 40}, {0, 4})}, PassType::Test);
  EXPECT_THAT(network.findNonFinite().value_or(""), AllOf(HasSubstr("'grown' (addto) is the first"),
                                                          HasSubstr("step 2 of group 'loop'")));
}

TEST_F(Groups, ComputeNothingOnASampleWithNoSteps) {
  Group group = sums().fixed("x", "all");
  group.layer("total", R"(type: "average" input: "all")");
  group.layer("share", R"(type: "sum_to_one_norm" input: "total")").out("share", "shares");
  NeuralNetwork network(
      parseModel(data("x", 1) + group.text() + R"(output_layer_names: "shares")"));
  const Argument shares = network.forward({sequences({2, 4, 8}, {0, 1, 1, 3})}, PassType::Test)[0];
  EXPECT_THAT(shares.value.toVector<float>(), ElementsAre(1, 1, 1));
}

TEST_F(Groups, CarryNoStateEvenInLayersThatLeftTheLoop) {
  Group group;
  group.in("x", "row").fixed("x", "all").out("end", "result");
  group.layer("run", R"(type: "recurrent" input: "all")").layer("end", R"(type: "seqlastins")");
  NeuralNetwork network(parseModel(data("x", 1) + group.text()));
  scatterParameters(network, 1);
  network.resetState();
  network.forward({sequences({1, 2}, {0, 2})}, PassType::Test);
  EXPECT_TRUE(network.getState().empty());
}

TEST_F(Groups, RefuseInputsOfTheWrongKind) {
  NeuralNetwork network(parseModel(data("x", 1) + sums().text()));
  EXPECT_THAT(errorOf([&] { network.forward({dense(1, {1})}, PassType::Test); }),
              HasSubstr("none of its inputs is a sequence"));
  Argument nested = sequences({1}, {0, 1});
  nested.subSequences = nested.sequences;
  EXPECT_THAT(
      errorOf([&] { network.forward({nested}, PassType::Test); }),
      HasSubstr("'before' starts from a row of values, but 'sum' gives a sequence of rows"));
}

}  // namespace
}  // namespace paddle::test
