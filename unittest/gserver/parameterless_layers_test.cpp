// The layers without weights, against values worked out by hand.

#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using ::testing::Each;
using Floats = std::vector<float>;

/// One layer over data layers in0, in1, ... If `trained`, each comes through a bias of zeros, b0,
/// b1, ..., whose gradient is the input's.
NeuralNetwork networkOf(const std::string& type, const Arguments& inputs, const std::string& fields,
                        bool trained = false) {
  std::string model;
  std::string wiring;
  for (size_t i = 0; i < inputs.size(); ++i) {
    model += fmt::format(R"(layers {{ name: "{}{}" type: "data" size: {} }})",
                         trained ? "data" : "in", i, inputs[i].holdsIds() ? 9 : inputs[i].width());
    if (trained) {
      model += fmt::format(
          R"(layers {{ name: "in{0}" type: "addto" bias_attr {{ name: "b{0}" }} }})", i);
    }
    if (!fields.starts_with("inputs")) wiring += fmt::format(R"(input: "in{}" )", i);
  }
  return NeuralNetwork(
      parseModel(fmt::format(R"({} layers {{ type: "{}" {}{} }})", model, type, wiring, fields)));
}

Argument run(const std::string& type, const Arguments& inputs, const std::string& fields = "") {
  return networkOf(type, inputs, fields).forward(inputs, PassType::Test).front();
}

std::string errorFrom(const std::string& type, const Arguments& inputs,
                      const std::string& fields = "") {
  return errorOf([&] { run(type, inputs, fields); });
}

/// The gradient of the sum of the output for one input, summed over its rows.
Floats gradientOf(int input, const std::string& type, const Arguments& inputs,
                  const std::string& fields = "") {
  NeuralNetwork network = networkOf(type, inputs, fields, true);
  network.randParameters();
  const Tensor output = network.forward(inputs, PassType::Train).front().value;
  network.setOutputGrad({Tensor::of(Floats(output.size(), 1)).reshaped(output.shape())});
  network.backward();
  return parameterNamed(network, fmt::format("b{}", input)).gradient().sum().toVector<float>();
}

::testing::AssertionResult holds(const Argument& output, const Floats& want) {
  return allClose(output.value, Tensor::of(want));
}

std::vector<int64_t> idsOf(const Argument& output) { return output.value.toVector<int64_t>(); }

std::vector<int64_t> offsetsOf(const Ragged& level) {
  return {level.offsets().begin(), level.offsets().end()};
}

Argument row(const Floats& values) { return dense(1, values); }

Argument sequence(const Floats& column, const std::vector<int64_t>& offsets,
                  const std::vector<int64_t>& inner = {}) {
  return {dense(std::ssize(column), column).value, Ragged(offsets),
          inner.empty() ? Ragged() : Ragged(inner)};
}

TEST(RowLayers, GiveTheirFormulas) {
  const Argument a = row({3, 4});
  const Argument b = row({0, 8});
  const Argument pair = row({1, 0, -3, -4});
  EXPECT_TRUE(holds(run("cos", {a, b}), {0.8}));
  EXPECT_TRUE(holds(run("cos_vm", {a, pair}, "cos_scale: 5"), {3, -5}));
  EXPECT_TRUE(holds(run("dot_prod", {a, b}), {32}));
  EXPECT_TRUE(holds(run("out_prod", {a, row({1, 2, 3})}), {3, 6, 9, 4, 8, 12}));
  EXPECT_TRUE(holds(run("l2_distance", {a, b}), {5}));
  EXPECT_TRUE(holds(run("interpolation", {row({2}), a, b}), {6, 0}));
  EXPECT_TRUE(holds(run("scaling", {row({-2}), a}), {-6, -8}));
  EXPECT_TRUE(holds(run("slope_intercept", {a}, "intercept: 2"), {5, 6}));
  EXPECT_TRUE(holds(run("convex_comb", {a, pair}), {-9, -16}));
  EXPECT_TRUE(holds(run("conv_shift", {row({1, 2, 3}), row({100, 10, 1})}), {312, 123, 231}));
  EXPECT_TRUE(holds(run("sum_to_one_norm", {row({-1, 5})}), {-0.25, 1.25}));
  EXPECT_TRUE(holds(run("row_l2_norm", {a}), {0.6, 0.8}));
}

TEST(RowLayers, ClipPassesTheGradientAtBothEnds) {
  const std::string range = R"(inputs { input_layer_name: "in0" clip_conf { min: -1 max: 2 } })";
  const Argument x = row({-3, -1, 0, 2, 5});
  EXPECT_TRUE(holds(run("clip", {x}, range), {-1, -1, 0, 2, 2}));
  EXPECT_THAT(gradientOf(0, "clip", {x}, range), ElementsAre(0, 1, 1, 1, 0));
}

TEST(RowLayers, PowerTakesNegativeBasesAndZero) {
  const Arguments inputs = {dense(3, {3, 2, 0}), dense(3, {-2, 0, -2, 0, -2, 0})};
  EXPECT_THAT(run("power", inputs).value.toVector<float>(), ElementsAre(-8, 0, 4, 0, 1, 1));
  EXPECT_THAT(gradientOf(1, "power", inputs), ElementsAre(12 - 4, 0));
  EXPECT_THAT(gradientOf(0, "power", {row({2}), row({0, 1})}), ElementsAre(0));
}

TEST(RowLayers, ZeroRowsGiveZeroAndNoGradient) {
  const Argument zeros = row({0, 0});
  const Argument a = row({3, 4});
  EXPECT_TRUE(holds(run("cos", {zeros, a}), {0}));
  EXPECT_TRUE(holds(run("row_l2_norm", {zeros}), {0, 0}));
  EXPECT_THAT(gradientOf(0, "row_l2_norm", {zeros}), Each(0));
  for (const int input : {0, 1}) {
    EXPECT_THAT(gradientOf(input, "cos", {zeros, a}), Each(0));
    EXPECT_THAT(gradientOf(input, "cos_vm", {a, row({0, 0, 0, 0})}), Each(0));
    EXPECT_THAT(gradientOf(input, "l2_distance", {a, a}), Each(0));
  }
}

TEST(RowLayers, CosComparesEveryRowWithASingleOne) {
  const Arguments inputs = {dense(2, {3, 4, 0, 2}), row({1, 0})};
  EXPECT_TRUE(holds(run("cos", inputs), {0.6, 0}));
  EXPECT_TRUE(allClose(Tensor::of(gradientOf(1, "cos", inputs)), Tensor::of(Floats{0, 1.8})));
  EXPECT_THAT(errorFrom("cos", {inputs[1], inputs[0]}), HasSubstr("'in0' has 1 rows and 'in1' 2"));
}

TEST(RowLayers, ConvShiftWrapsRoundMoreThanOnce) {
  EXPECT_TRUE(holds(run("conv_shift", {row({1, 2}), row({1, 0, 0, 0, 0, 0, 10})}), {22, 11}));
}

TEST(RowLayers, RefuseBadInput) {
  const Argument two = row({1, -1});
  const Argument three = row({1, 2, 3});
  EXPECT_THAT(errorFrom("dot_prod", {two, three}), HasSubstr("'in1' has size 3; expected 2"));
  EXPECT_THAT(errorFrom("cos", {two, ids({1})}), HasSubstr("'in1' has size 9"));
  EXPECT_THAT(errorFrom("row_l2_norm", {ids({1})}), HasSubstr("'in0' holds ids"));
  EXPECT_THAT(errorFrom("cos_vm", {two, three}), HasSubstr("expected a multiple of 2"));
  EXPECT_THAT(errorFrom("convex_comb", {two, two}, "size: 2"), HasSubstr("inputs make it 1"));
  EXPECT_THAT(errorFrom("scaling", {two, two}), HasSubstr("expected 1, since it is the weight"));
  EXPECT_THAT(errorFrom("interpolation", {row({1}), two, three}), HasSubstr("'in2' has size 3"));
  EXPECT_THAT(errorFrom("conv_shift", {three, two}), HasSubstr("expected an odd size"));
  EXPECT_THAT(errorFrom("clip", {two}), HasSubstr("needs a clip_conf"));
  EXPECT_THAT(errorFrom("sum_to_one_norm", {two}), HasSubstr("row 0 of the batch has the sum 0"));
}

TEST(RearrangingLayers, MoveValues) {
  const Argument x = dense(2, {1, 2, 3, 4, 5, 6});
  const Argument a = row({3, 4});
  EXPECT_TRUE(holds(run("featmap_expand", {a}, "num_filters: 2"), {3, 4, 3, 4}));
  EXPECT_TRUE(
      holds(run("featmap_expand", {a}, R"(num_filters: 2 user_arg: "as_col_vec")"), {3, 3, 4, 4}));
  EXPECT_TRUE(
      holds(run("multiplex", {ids({1, 0}), dense(2, {NAN, 2}), dense(2, {3, NAN})}), {3, 2}));
  EXPECT_TRUE(holds(run("trans", {x}), {1, 4, 2, 5, 3, 6}));
  const Argument resized = run("resize", {sequence({1, 2, 3, 4}, {0, 4})}, "size: 2");
  EXPECT_EQ(resized.value.shape(), Shape({2, 2}));
  EXPECT_FALSE(resized.sequences);

  EXPECT_THAT(errorFrom("featmap_expand", {a}), HasSubstr("no num_filters"));
  EXPECT_THAT(errorFrom("multiplex", {ids({2}), a, a}), HasSubstr("id 2; expected 0 to 1"));
  EXPECT_THAT(errorFrom("resize", {x}, "size: 4"), HasSubstr("fill whole rows of 4"));
}

TEST(IdLayers, MaxIdGivesTheBestColumnsInOrder) {
  Argument x = dense(2, {1, 7, NAN, 7, 3, 0, -1, -2, -3, 9});
  EXPECT_THAT(idsOf(run("maxid", {x})), ElementsAre(1, 4));
  x.sequences = Ragged({0, 1, 2});
  const Argument all = run("maxid", {x}, "beam_size: 5");
  EXPECT_THAT(idsOf(all), ElementsAre(1, 3, 4, 0, 2, 4, 0, 1, 2, 3));
  EXPECT_THAT(offsetsOf(all.sequences), ElementsAre(0, 5, 10));
  EXPECT_THAT(errorFrom("maxid", {x}, "beam_size: 6"), HasSubstr("width of its input, 5"));
}

TEST(IdLayers, SamplingFollowsTheProbabilities) {
  constexpr int kRows = 4000;
  Floats chances;
  for (int i = 0; i < kRows; ++i) chances.insert(chances.end(), {0.25, 0, 0.5, 0});
  const std::vector<int64_t> drawn = idsOf(run("sampling_id", {dense(kRows, chances)}));
  EXPECT_NEAR(std::ranges::count(drawn, 0), 1000, 120);
  EXPECT_EQ(std::ranges::count(drawn, 1), 0);
  EXPECT_NEAR(std::ranges::count(drawn, 2), 2000, 120);
}

TEST(IdLayers, EosMarksOneId) {
  EXPECT_THAT(idsOf(run("eos_id", {ids({0, 4, 8})}, "eos_id: 4")), ElementsAre(0, 1, 0));
  EXPECT_THAT(errorFrom("eos_id", {row({1})}, "eos_id: 4"), HasSubstr("expected ids"));
}

TEST(PrintLayer, LogsEachKindOfInput) {
  Argument sparse;
  sparse.sparse = {Ragged({0, 1}), Tensor::of(std::vector<int64_t>{7}), {}, 9};
  ::testing::internal::CaptureStderr();
  run("print", {sequence({0.5, 2}, {0, 2}, {0, 1, 2}), ids({3, 4}), sparse});
  run("print", {row({1, 2}), row({3})}, R"(user_arg: "100% of %s")");
  const std::string log = ::testing::internal::GetCapturedStderr();
  for (const char* line : {"layer=in0 value:", "0.5 ", "sequence pos:", "[0 1 2 ]",
                           "layer=in1 ids:", "[3 4 ]", "7:1 ", "100% of value:", "1 2 "}) {
    EXPECT_THAT(log, HasSubstr(fmt::format("] {}\n", line)));
  }
  EXPECT_THAT(log, HasSubstr("no %s for input 'in1'"));
}

TEST(SequencePooling, GivesZerosForAnEmptySequence) {
  const Argument x = sequence({-1, -1, -4, -2, 5}, {0, 4, 4, 5});
  EXPECT_TRUE(holds(run("max", {x}), {-1, 0, 5}));
  EXPECT_TRUE(holds(run("max", {x}, "output_max_index: true"), {0, 0, 4}));
  EXPECT_TRUE(holds(run("average", {x}), {-2, 0, 5}));
  EXPECT_TRUE(holds(run("average", {x}, R"(average_strategy: "sum")"), {-8, 0, 5}));
  EXPECT_TRUE(holds(run("average", {x}, R"(average_strategy: "squarerootn")"), {-4, 0, 5}));
  EXPECT_TRUE(holds(run("seqlastins", {x}), {-2, 0, 5}));
  EXPECT_TRUE(holds(run("seqlastins", {x}, "select_first: true"), {-1, 0, 5}));
  EXPECT_THAT(gradientOf(0, "max", {x}), ElementsAre(2));
  EXPECT_THAT(gradientOf(0, "seqlastins", {x}), ElementsAre(2));
}

TEST(SequencePooling, AddsABiasExceptToRowNumbers) {
  const Arguments inputs = {sequence({-4, -2}, {0, 0, 2})};
  const auto biased = [&](const std::string& type, const std::string& fields = "") {
    auto network =
        networkOf(type, inputs, fields + " bias_attr { initial_mean: 10 initial_std: 0 }");
    network.randParameters();
    return network.forward(inputs, PassType::Test).front();
  };
  EXPECT_TRUE(holds(biased("average"), {10, 7}));
  EXPECT_TRUE(holds(biased("max"), {10, 8}));
  EXPECT_TRUE(holds(biased("max", "output_max_index: true"), {0, 1}));
}

TEST(SequencePooling, CutsWindowsFromTheFrontOrTheBack) {
  const Argument x = sequence({0, 1, 2, 3, 4, 5, 6, 7, 8}, {0, 8, 8, 9});
  const Argument last = run("seqlastins", {x}, "seq_pool_stride: 3");
  EXPECT_TRUE(holds(last, {2, 5, 7, 8}));
  EXPECT_THAT(offsetsOf(last.sequences), ElementsAre(0, 3, 3, 4));
  EXPECT_TRUE(holds(run("seqlastins", {x}, "seq_pool_stride: 3 select_first: true"), {0, 2, 5, 8}));
  EXPECT_THAT(offsetsOf(x.sequences), ElementsAre(0, 8, 8, 9));
}

TEST(SequencePooling, PoolsEitherLevelOfANestedSequence) {
  const Argument x = sequence({1, 2, 6, 7}, {0, 3, 4}, {0, 2, 3, 4});
  EXPECT_TRUE(holds(run("average", {x}), {3, 7}));
  const Argument inner = run("average", {x}, R"(trans_type: "seq")");
  EXPECT_TRUE(holds(inner, {1.5, 6, 7}));
  EXPECT_THAT(offsetsOf(inner.sequences), ElementsAre(0, 2, 3));
  EXPECT_FALSE(inner.subSequences);
  EXPECT_THAT(errorFrom("max", {x}, "seq_pool_stride: 2"), HasSubstr("'in0' is nested"));
}

TEST(SequencePooling, RefusesWhatItCannotPool) {
  const Argument x = sequence({1}, {0, 1});
  EXPECT_THAT(errorFrom("max", {row({1})}), HasSubstr("'in0' is no sequence"));
  EXPECT_THAT(errorFrom("max", {x}, R"(trans_type: "seq")"), HasSubstr("no sub-sequences"));
  EXPECT_THAT(errorFrom("max", {x}, R"(trans_type: "all")"), HasSubstr("non-seq or seq"));
  EXPECT_THAT(errorFrom("average", {x}, R"(average_strategy: "mean")"), HasSubstr("is 'mean'"));
}

}  // namespace
}  // namespace paddle::test
