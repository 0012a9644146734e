// The three text-matching layers, and fused_elemwise_activation.

#include "math/matching.h"

#include <fmt/format.h>

#include <numeric>

#include "gserver/machines/model_builder.h"
#include "unittest/draws.h"
#include "unittest/gserver/layer_cases.h"
#include "unittest/gserver/network_support.h"
#include "unittest/math/instruction_sets.h"

namespace paddle::test {
namespace {

using Floats = std::vector<float>;
using Lengths = std::vector<int64_t>;

Ragged withLengths(const Lengths& lengths) {
  Lengths offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return Ragged(offsets);
}

Argument sequences(const Lengths& lengths, const Floats& values) {
  const Ragged items = withLengths(lengths);
  return {dense(items.rows(), values).value, items};
}

Argument sized(const Lengths& lengths) {
  const Ragged items = withLengths(lengths);
  return {Tensor::zeros(cpu(), {items.rows(), 1}), items};
}

::testing::AssertionResult holds(const Tensor& got, const Floats& want) {
  return allClose(got, Tensor::of(want));
}

::testing::AssertionResult holds(const Argument& got, const Lengths& lengths, const Floats& want) {
  if (!std::ranges::equal(got.sequences.offsets(), withLengths(lengths).offsets())) {
    return ::testing::AssertionFailure() << "it has other lengths";
  }
  return holds(got.value, want);
}

std::string onImages(const std::string& fields) {
  return data("image", 1) + data("row", 1) + data("col", 1) +
         "layers { name: 'out' input: ['image', 'row', 'col'] " + fields + " }";
}

std::string errorOfModel(const std::string& model) {
  return errorOf([&] { completeModel(parseModel(model)); });
}

TEST(MatchMatrixTensor, PutsTheChannelFirstAndKeepsThePlaceOfAnEmptyPair) {
  NeuralNetwork network(parseModel(data("x", 2) + data("y", 2) + R"(
      layers { name: "m" type: "match_matrix_tensor" input: ["x", "y"] channel_num: 2 })"));
  // Channel 0 is the dot product, and channel 1 is x[0] y[1].
  parameterNamed(network, "_m.w0").value().copyFrom(Tensor::of(Floats{1, 0, 0, 1, 0, 1, 0, 0}));
  const Arguments outputs = network.forward(
      {sequences({1, 2}, {9, 8, 1, 2, 3, 4}), sequences({0, 2}, {1, 10, 100, 1000})},
      PassType::Test);
  EXPECT_TRUE(holds(outputs[0], {0, 8}, {21, 2100, 43, 4300, 10, 1000, 30, 3000}));
  EXPECT_TRUE(holds(network.getLayerOutput("m:u"), {4, 8}, {9, 8, 0, 9, 1, 2, 0, 1, 3, 4, 0, 3}));
}

TEST(VarConv2d, PadsAnEvenFilterMoreBeforeAndGivesTheReducedLengths) {
  NeuralNetwork network(
      parseModel(onImages("type: 'var_conv_2d' num_filters: 1 conv { channels: 1 filter_size: 2 "
                          "stride: 2 stride_y: 1 }")));
  parameterNamed(network, "_out.w0").value().copyFrom(Tensor::of(Floats{1000, 100, 10, 1}));
  const Arguments outputs = network.forward(
      {sequences({6, 1}, {1, 2, 3, 4, 5, 6, 7}), sized({2, 1}), sized({3, 1})}, PassType::Test);
  EXPECT_TRUE(holds(outputs[0], {4, 1}, {1, 23, 104, 2356, 7}));
  EXPECT_TRUE(holds(network.getLayerOutput("out:row"), {2, 1}, {0, 0, 0}));
  EXPECT_TRUE(holds(network.getLayerOutput("out:col"), {2, 1}, {0, 0, 0}));
}

/// The means and the input's gradient, for one image of one channel and a gradient of ones.
std::pair<Tensor, Tensor> topMeans(Device& device, int64_t height, const Floats& values,
                                   const Lengths& ks) {
  const RaggedImages images(withLengths({height}).to(device),
                            withLengths({std::ssize(values) / height}).to(device), 1);
  const Tensor input = Tensor::of(values).to(device);
  const Tensor means = Tensor::empty(device, {height, std::ssize(ks)});
  const Tensor gradient = Tensor::empty(device, input.shape());
  averageLargestBackward(averageLargest(images, input, ks, means),
                         Tensor::of(Floats(means.size(), 1)).to(device), gradient);
  return {means, gradient};
}

TEST(TopKAvgPooling, DividesByKAndPrefersTheLeftmost) {
  for (Device* device : {&cpu(), &isolatedDevice()}) {
    const auto [means, gradient] = topMeans(*device, 2, {5, 5, 7, -1, -3, -2}, {4, 1, 2});
    EXPECT_TRUE(holds(means, {4.25, 7, 6, -1.5, -1, -1.5}));
    EXPECT_TRUE(holds(gradient, {0.75, 0.25, 1.75, 1.75, 0.25, 0.75}));
    EXPECT_TRUE(holds(topMeans(*device, 2, {}, {1, 2}).first, {0, 0, 0, 0}));
  }
}

TEST(TopKAvgPooling, HandsOnValuesThatAreNotFinite) {
  for (Device* device : {&cpu(), &isolatedDevice()}) {
    const Floats values = {1, 2, NAN, -INFINITY, 3, -INFINITY, 1, INFINITY, 2};
    const auto [means, gradient] = topMeans(*device, 3, values, {1, 2});
    EXPECT_TRUE(holds(means, {NAN, NAN, 3, -INFINITY, INFINITY, INFINITY}));
    EXPECT_TRUE(holds(gradient, {0.5, 1.5, 0, 0.5, 1.5, 0, 0, 1.5, 0.5}));
  }
}

/// The results of every primitive, at sizes drawn from the seed. Tensors have gaps between their
/// rows, and gradients are added to, where the seed says so.
std::vector<Tensor> resultsOfAllPrimitives(Device& device, uint64_t seed) {
  Draws draws(seed);
  const auto drawn = [&](int64_t rows, int64_t cols) {
    Tensor values = randomTensor({rows, cols + draws.between(0, 1)}, draws.between(0, 1000));
    for (float& value : values.host<float>()) value = std::round(value * 8) / 8;  // to have ties
    return values.to(device).columnRange(0, cols);
  };
  const int64_t count = draws.among({1, 5, 70});
  const auto lengths = [&](int64_t most) {
    Lengths each(count);
    for (int64_t& length : each) length = draws.between(0, most);
    return withLengths(each).to(device);
  };
  const RaggedImages images{lengths(7), lengths(count > 5 ? 9 : 45), draws.between(1, 3)};
  const int64_t size = draws.among({1, 5, 16, 37});
  std::vector<Tensor> results;
  const auto gradientOf = [&](const Tensor& like) {
    results.push_back(drawn(like.rows(), like.cols()));
    return Target(results.back(), draws.oneIn(2) ? Write::Add : Write::Assign);
  };

  const RowMatch match{images, drawn(images.heights.rows(), images.channels * size),
                       drawn(images.widths.rows(), size)};
  const Tensor input = drawn(images.values.rows(), 1);
  results.push_back(matchRows(match));
  const Target ofLeft = gradientOf(match.left);
  matchRowsBackward(match, input, ofLeft, gradientOf(match.right));

  const CentredWindow window{draws.between(1, 5), draws.between(1, 5), draws.among({1, 1, 2, 4}),
                             draws.among({1, 1, 2, 3})};
  const RaggedConvolution shape(images, draws.among({1, 3, 9}), window);
  const Tensor weights = drawn(shape.out.channels, images.channels * window.height * window.width);
  const Tensor ofOutput = drawn(shape.out.values.rows(), 1);
  results.push_back(convolveRagged(shape, input, weights));
  convolveRaggedBackwardInput(shape, ofOutput, weights, gradientOf(input));
  convolveRaggedBackwardWeights(shape, input, ofOutput, gradientOf(weights));

  const Tensor means = Tensor::empty(device, {images.heights.rows(), images.channels * 2});
  const TopMeans taken = averageLargest(images, input, {draws.among({1, 4, 40}), 2}, means);
  const Tensor ofMeans = drawn(means.rows(), means.cols());
  averageLargestBackward(taken, ofMeans, gradientOf(input));
  results.push_back(means);
  return results;
}

TEST(RaggedImages, HaveTunedKernelsThatAgreeWithThePlainOnes) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const std::vector<Tensor> want = resultsOfAllPrimitives(isolatedDevice(), seed);
    forEachInstructionSet([&] {
      const std::vector<Tensor> got = resultsOfAllPrimitives(cpu(), seed);
      for (size_t i = 0; i < want.size(); ++i) {
        EXPECT_TRUE(allClose(got[i], want[i])) << "seed " << seed << ", result " << i;
      }
    });
  }
}

TEST(MatchingLayers, RefuseImagesOfOtherSizes) {
  for (const char* fields :
       {"type: 'var_conv_2d' num_filters: 1 conv { channels: 2 filter_size: 3 }",
        "type: 'sequence_topk_avg_pooling' channel_num: 2 topks: 1"}) {
    NeuralNetwork network(parseModel(onImages(fields)));
    const auto errorFor = [&](const Arguments& inputs) {
      return errorOf([&] { network.forward(inputs, PassType::Test); });
    };
    EXPECT_THAT(errorFor({sized({2, 11}), sized({1, 2}), sized({1, 3})}),
                AllOf(HasSubstr("image 1 of 'image' has 11 values; expected 2 channels of 2 x 3"),
                      HasSubstr("layer 'out'")));
    EXPECT_THAT(errorFor({sized({2, 2}), sized({1, 1}), sized({1})}),
                HasSubstr("'image' has 2 sequences and 'col' 1"));
    EXPECT_THAT(errorFor({sized({2}), dense(1, {0}), sized({1})}),
                HasSubstr("input 'row' is no sequence"));
    Argument nested = sized({2});
    nested.subSequences = nested.sequences;
    EXPECT_THAT(errorFor({nested, sized({1}), sized({1})}), HasSubstr("expected a nested one"));
  }
}

TEST(MatchingLayers, RefuseBadSettings) {
  const std::string pooling = "type: 'sequence_topk_avg_pooling' ";
  const std::string conv = "type: 'var_conv_2d' num_filters: 1 ";
  for (const auto& [fields, message] : std::map<std::string, std::string>{
           {pooling + "channel_num: 1", "topks is empty"},
           {pooling + "channel_num: 1 topks: [1, 0]", "one of topks is 0"},
           {pooling + "topks: 1", "channel_num is 0"},
           {conv + "conv { filter_size: 1 }", "channels is 0"},
           {conv + "conv { channels: 1 filter_size: 1 stride_y: 0 }", "stride_y is 0"}}) {
    EXPECT_THAT(errorOfModel(onImages(fields)), HasSubstr(message));
  }
  EXPECT_THAT(errorOfModel(data("x", 2) + data("y", 3) +
                           "layers { type: 'match_matrix_tensor' input: ['x', 'y'] }"),
              HasSubstr("input 'y' has size 3; expected 2"));
}

std::string fusedLayer(const std::string& fields, const std::string& dimsOfX = "",
                       const std::string& dimsOfY = "") {
  return fmt::format(R"(layers {{ name: "out" type: "fused_elemwise_activation" {}
      inputs {{ input_layer_name: "x" dims: [{}] }} inputs {{ input_layer_name: "y" dims: [{}] }} }})",
                     fields, dimsOfX, dimsOfY);
}

/// An ordinary layer for each functor.
std::string layerFor(const std::string& functor, const std::string& name, const std::string& last) {
  std::string fields = fmt::format("type: 'addto' input: '{}' active_type: '{}'", last, functor);
  if (functor == "scale") {
    fields = fmt::format("type: 'slope_intercept' input: '{}' slope: -1.5", last);
  } else if (functor == "elementwise_add") {
    fields = fmt::format("type: 'addto' input: ['x', '{}']", last);
  } else if (functor == "elementwise_mul") {
    fields = fmt::format(R"(type: "mixed" input: ["x", "{}"]
        operator_confs {{ type: "dot_mul" input_indices: [0, 1] }})",
                         last);
  }
  return fmt::format("layers {{ name: '{}' {} }}", name, fields);
}

std::vector<std::string> stepsOf(const NeuralNetwork& network) {
  std::vector<std::string> steps;
  for (const LayerTimers& timers : network.timers()) {
    steps.insert(steps.end(), timers.forward.count, timers.name);
  }
  return steps;
}

/// Layers x and y, which have gradients and fuse with nothing.
std::string twoLookups(int sizeOfX, int sizeOfY) {
  return data("label_a", 3) + data("label_b", 3) +
         fmt::format(R"(
      layers {{ name: "x" type: "embedding" input: "label_a" size: {} }}
      layers {{ name: "y" type: "embedding" input: "label_b" size: {} }})",
                     sizeOfX, sizeOfY);
}

std::map<std::string, Tensor> trainOnce(NeuralNetwork& network) {
  scatterParameters(network, 1);
  return runOnce(network, randomBatch(network.config(), 5, 1), PassType::Train);
}

void expectOneStepEitherWay(const std::string& outer, const std::string& inner) {
  SCOPED_TRACE(outer + " of " + inner);
  const ModelConfig separate = parseModel(twoLookups(4, 4) + layerFor(inner, "inner", "y") +
                                          layerFor(outer, "out", "inner"));
  NeuralNetwork asWritten(separate, {.optimize = false});
  NeuralNetwork planned(separate);
  const auto want = trainOnce(asWritten);
  EXPECT_TRUE(sameResults(trainOnce(planned), want, 1e-5F));
  EXPECT_THAT(stepsOf(planned), ElementsAre("x", "y", "inner + out"));
  for (const bool saves : {false, true}) {
    NeuralNetwork fused(parseModel(
        twoLookups(4, 4) +
        fusedLayer(fmt::format("functor_list: ['{}', '{}'] scale: -1.5 save_intermediate_out: {}",
                               outer, inner, saves))));
    EXPECT_TRUE(sameResults(trainOnce(fused), want, 1e-5F));
    EXPECT_EQ(stepsOf(fused).size(), saves ? 4 : 3);
  }
}

TEST(FusedElemwiseActivation, IsWhatThePlanMakesOfEachPairOfLayers) {
  for (const char* binary : {"elementwise_add", "elementwise_mul"}) {
    for (const char* unary : {"scale", "relu", "tanh", "sigmoid"}) {
      expectOneStepEitherWay(binary, unary);
      expectOneStepEitherWay(unary, binary);
    }
  }
}

TEST(FusedElemwiseActivation, JoinsItsNeighbours) {
  NeuralNetwork network(parseModel(twoLookups(4, 4) +
                                   fusedLayer("functor_list: ['relu', 'elementwise_mul']") +
                                   layerFor("elementwise_add", "next", "out")));
  trainOnce(network);
  EXPECT_THAT(stepsOf(network), ElementsAre("x", "y", "out + next"));
}

TEST(ElementwiseChains, TakeInAValueForEachRow) {
  const std::string scaled = "layers { name: 'inner' type: 'scaling' input: ['x', 'y'] }";
  const std::string filled = R"(
      layers { name: "inner" type: "featmap_expand" input: "x" num_filters: 600 }
      layers { name: "out" type: "addto" input: ["y", "inner"] bias: true active_type: "tanh" })";
  const std::string scaledLast = layerFor("tanh", "inner", "y") +
                                 "layers { name: 'out' type: 'scaling' input: ['x', 'inner'] }";
  for (const std::string& model :
       {twoLookups(1, 4) + scaled + layerFor("relu", "out", "inner"),
        twoLookups(1, 1) + scaled + layerFor("elementwise_mul", "out", "inner"),
        twoLookups(1, 4) + scaledLast, twoLookups(1, 600) + filled}) {
    NeuralNetwork asWritten(parseModel(model), {.optimize = false});
    NeuralNetwork planned(parseModel(model));
    EXPECT_TRUE(sameResults(trainOnce(planned), trainOnce(asWritten), 1e-4F)) << model;
    EXPECT_THAT(stepsOf(planned), ElementsAre("x", "y", "inner + out"));
  }
}

TEST(ElementwiseChains, KeepTheSequencesOfTheFirstInput) {
  for (const std::string& layers :
       {layerFor("relu", "inner", "y") + layerFor("elementwise_add", "out", "inner"),
        fusedLayer("functor_list: ['elementwise_add', 'relu'] save_intermediate_out: false")}) {
    NeuralNetwork network(parseModel(data("x", 1) + data("y", 1) + layers));
    const Arguments inputs = {sequences({2, 1}, {1, 2, 3}), dense(3, {10, -10, 20})};
    const Argument output = network.forward(inputs, PassType::Test)[0];
    ASSERT_TRUE(output.sequences);
    EXPECT_TRUE(holds(output, {2, 1}, {11, 2, 23}));
  }
}

/// x + 10 y, where x is [2, 2, 3] and holds zeros.
Tensor repeated(const std::string& dimsOfY, const Floats& y, int axis = -1) {
  NeuralNetwork network(parseModel(
      data("x", 6) + data("y", y.size()) +
      fusedLayer(fmt::format("functor_list: ['elementwise_add', 'scale'] scale: 10 axis: {}", axis),
                 "-1, 2, 3", dimsOfY)));
  return network.forward({dense(2, Floats(12)), dense(1, y)}, PassType::Test)[0].value;
}

TEST(FusedElemwiseActivation, RepeatsTheSmallOperandAsFluidDoes) {
  EXPECT_TRUE(holds(repeated("3", {1, 2, 3}), {10, 20, 30, 10, 20, 30, 10, 20, 30, 10, 20, 30}));
  EXPECT_TRUE(holds(repeated("2", {1, 2}, 1), {10, 10, 10, 20, 20, 20, 10, 10, 10, 20, 20, 20}));
  EXPECT_TRUE(holds(repeated("2, 1, 1", {1, 2}), {10, 10, 10, 10, 10, 10, 20, 20, 20, 20, 20, 20}));
  EXPECT_TRUE(holds(repeated("1", {1}), Floats(12, 10)));
  EXPECT_THAT(errorOf([] { repeated("2", {1, 2}); }), HasSubstr("input 'y' has the shape [2]"));
  EXPECT_THAT(errorOf([] { repeated("1, 2, 3", Floats(6)); }), HasSubstr("shape is [2, 2, 3]"));
  EXPECT_THAT(errorOf([] { repeated("3", Floats(3), 7); }), HasSubstr("from axis 7 on"));
  EXPECT_THAT(errorOf([] { repeated("3", Floats(3), -2); }), HasSubstr("axis is -2"));
  EXPECT_THAT(errorOf([] { repeated("3", Floats(4)); }), HasSubstr("do not fill its dims, [3]"));
  EXPECT_THAT(errorOf([] { repeated("-1, -1", Floats(3)); }), HasSubstr("one may be -1"));
}

TEST(FusedElemwiseActivation, RefusesOtherFunctorLists) {
  for (const char* list : {"", "'relu'", "'relu', 'tanh'", "'elementwise_add', 'elementwise_mul'",
                           "'elementwise_add', 'softmax'", "'relu', 'elementwise_add', 'relu'"}) {
    EXPECT_THAT(
        errorOfModel(twoLookups(1, 1) + fusedLayer(fmt::format("functor_list: [{}]", list))),
        HasSubstr("expected elementwise_add or elementwise_mul"));
  }
}

}  // namespace
}  // namespace paddle::test
