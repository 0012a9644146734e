// Convolutions and pools, against their definitions and against values worked out by hand.

#include "gserver/machines/model_builder.h"
#include "math/derived_convolutions.h"
#include "math/device.h"
#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;
using Floats = std::vector<float>;

std::string dataOf(int channels, int depth, int height, int width) {
  return fmt::format(
      R"(layers {{ name: "x" type: "data" size: {} depth: {} height: {} width: {} }})",
      channels * depth * height * width, depth, height, width);
}

Floats imagesFrom(const std::string& model, const Arguments& inputs,
                  const std::map<std::string, Floats>& parameters = {}) {
  NeuralNetwork network(parseModel(model));
  for (const auto& [name, values] : parameters) {
    parameterNamed(network, name).value().copyFrom(Tensor::of(values));
  }
  return network.forward(inputs, PassType::Test).front().value.toVector<float>();
}

/// The gradient of the input of the last layer, for an output gradient of ones.
Floats gradientThrough(const std::string& data, const std::string& layer, const Floats& input) {
  NeuralNetwork network(
      parseModel(data + R"(layers { name: "a" type: "addto" bias: true })" + layer));
  network.randParameters();
  const int64_t size = network.forward({dense(1, input)}, PassType::Train).front().width();
  network.setOutputGrad({dense(1, Floats(size, 1)).value});
  network.backward();
  return parameterNamed(network, "_a.wbias").gradient().sum().toVector<float>();
}

TEST(TransposedConv, AddsAFilterForEachPixel) {
  const auto spread = [](const std::string& options) {
    return imagesFrom(dataOf(1, 1, 1, 2) + R"(layers { name: "c" type: "convt" num_filters: 1
                        bias: false conv { filter_size: 3 filter_size_y: 1 )" +
                          options + "} }",
                      {dense(1, {1, 10})}, {{"_c.w0", {1, 2, 3}}});
  };
  EXPECT_THAT(spread("stride: 2"), ElementsAre(1, 2, 13, 20, 30));
  EXPECT_THAT(spread("stride: 2 padding: 1 padding_y: 0"), ElementsAre(2, 13, 20));
  EXPECT_THAT(spread("stride: 2 padding: 1 padding_y: 0 img_size: 4"), ElementsAre(2, 13, 20, 30));
  EXPECT_THAT(spread("caffe_mode: false"), ElementsAre(1, 12, 23, 30, 0, 0, 0, 0, 0, 0));
}

TEST(TransposedConv, AgreesWithItsPlainFormAtSizesThatSuitWinograd) {
  for (const char* options : {"padding: 0", "padding: 3", "padding: 1 caffe_mode: false"}) {
    const ModelConfig model = parseModel(dataOf(1, 1, 16, 16) + fmt::format(R"(
        layers {{ type: "conv" num_filters: 8 conv {{ filter_size: 1 }} }}
        layers {{ type: "convt" num_filters: 8 conv {{ filter_size: 3 {} }} }})",
                                                                            options));
    NeuralNetwork tuned(model);
    NeuralNetwork plain(model, {&isolatedDevice(), false});
    scatterParameters(tuned, 1);
    scatterParameters(plain, 1);
    const Arguments inputs = randomBatch(tuned.config(), 4, 1);
    EXPECT_TRUE(sameResults(runOnce(tuned, inputs, PassType::Train),
                            runOnce(plain, inputs, PassType::Train), 1e-3F))
        << options;
  }
}

TEST(VolumeConv, TransposedHasTheInputChannelFastest) {
  // One filter of two planes, over two channels of two planes.
  EXPECT_THAT(imagesFrom(dataOf(2, 2, 1, 1) + R"(layers { name: "c" type: "deconv3d" num_filters: 1
                           bias: false conv { filter_size: 1 filter_size_z: 2 } })",
                         {dense(1, {1, 2, 10, 20})}, {{"_c.w0", {1, 3, 5, 7}}}),
              ElementsAre(31, 62 + 75, 150));
}

/// Calls `visit(x, w, y)` with the three indices of each product in a 3-D convolution of one group.
template <class Visit>
void forEachProduct(const VolumeConvolution& shape, int64_t rows, const Visit& visit) {
  const Convolution& plane = shape.plane;
  const int64_t inPixels = plane.y.input * plane.x.input;
  const int64_t outPixels = plane.y.output * plane.x.output;
  for (int64_t y = 0; y < rows * shape.outputSize(); ++y) {
    const int64_t row = y / shape.outputSize();
    const int64_t filter = y / outPixels / shape.z.output % plane.out.count;
    int64_t w = filter * plane.weightCount() / plane.out.count * shape.z.window;
    for (int64_t line = 0; line < plane.in.count * shape.z.window; ++line) {
      const int64_t k = shape.z.source(y / outPixels % shape.z.output, line % shape.z.window);
      const int64_t top = (row * plane.in.count + line / shape.z.window) * shape.z.input + k;
      for (int64_t tap = 0; tap < plane.y.window * plane.x.window; ++tap, ++w) {
        const int64_t i = plane.y.source(y % outPixels / plane.x.output, tap / plane.x.window);
        const int64_t j = plane.x.source(y % plane.x.output, tap % plane.x.window);
        if (k >= 0 && i >= 0 && j >= 0) visit(top * inPixels + i * plane.x.input + j, w, y);
      }
    }
  }
}

void checkAgainstDefinition(const VolumeConvolution& shape, int64_t rows) {
  const Tensor x = randomTensor({rows, shape.inputSize()}, 1);
  const Tensor w = randomTensor({shape.plane.weightCount() * shape.z.window}, 2);
  const Tensor g = randomTensor({rows, shape.outputSize()}, 3);
  Floats y(g.size()), dx(x.size()), dw(w.size());
  const std::span xs = x.host<float>(), ws = w.host<float>(), gs = g.host<float>();
  forEachProduct(shape, rows, [&](int64_t in, int64_t weight, int64_t out) {
    y[out] += xs[in] * ws[weight];
    dx[in] += gs[out] * ws[weight];
    dw[weight] += gs[out] * xs[in];
  });
  const Tensor gotY = g.clone(), gotDx = x.clone(), gotDw = w.clone();
  convolve(shape, x, w, gotY);
  convolveBackwardInput(shape, g, w, gotDx);
  convolveBackwardWeights(shape, x, g, gotDw);
  EXPECT_TRUE(allClose(gotY, Tensor::of(y), 1e-4F));
  EXPECT_TRUE(allClose(gotDx, Tensor::of(dx), 1e-4F));
  EXPECT_TRUE(allClose(gotDw, Tensor::of(dw), 1e-3F));
}

TEST(VolumeConv, IsItsDefinition) {
  VolumeConvolution shape{.z = {.input = 5, .output = 3, .window = 4, .stride = 2, .padding = 2}};
  shape.plane.in.count = 2;
  shape.plane.out.count = 8;
  shape.plane.y = {.input = 4, .output = 4, .window = 3, .padding = 1};
  shape.plane.x = {.input = 5, .output = 2, .window = 2, .stride = 3};
  checkAgainstDefinition(shape, 2);
}

TEST(VolumeConv, IsItsDefinitionAcrossSeveralRuns) {
  // Each plane is read 15 times, and the 40 windows along z are more than one run can hold.
  VolumeConvolution shape{.z = {.input = 20, .output = 20, .window = 15, .padding = 7}};
  shape.plane.in.count = shape.plane.out.count = 1;
  shape.plane.y = shape.plane.x = {.input = 64, .output = 2, .stride = 63};
  checkAgainstDefinition(shape, 2);
}

TEST(ConvOperator, GivesEachRowItsOwnFilters) {
  const auto apply = [](const char* type) {
    return imagesFrom(dataOf(2, 1, 1, 1) + fmt::format(R"(
        layers {{ name: "w" type: "data" size: 4 }}
        layers {{ type: "mixed" input: ["x", "w"] operator_confs {{
            type: "{}" input_indices: [0, 1] num_filters: 2 conv_conf {{ filter_size: 1 }} }} }})",
                                                       type),
                      {dense(2, {1, 10, 1, 100}), dense(2, {1, 2, 3, 4, 5, 6, 7, 8})});
  };
  EXPECT_THAT(apply("conv"), ElementsAre(21, 43, 605, 807));
  EXPECT_THAT(apply("convt"), ElementsAre(31, 42, 705, 806));
}

std::string twoProjections(int width, const std::string& fields) {
  const std::string term = R"(inputs { input_layer_name: "x"
      proj_conf { type: "conv" num_filters: 1 conv_conf { filter_size: 1 } } })";
  return dataOf(1, 1, 1, width) + R"(layers { name: "m" bias: true )" + fields + term + term + "}";
}

TEST(ConvProjections, ShareABiasOverEqualSlices) {
  const std::map<std::string, Floats> weights = {
      {"_m.w0", {1}}, {"_m.w1", {2}}, {"_m.wbias", {100, 200}}};
  EXPECT_THAT(imagesFrom(twoProjections(4, R"(type: "mixed")"), {dense(1, {1, 2, 3, 4})}, weights),
              ElementsAre(103, 106, 209, 212));
  EXPECT_THAT(imagesFrom(twoProjections(2, R"(type: "concat2")"), {dense(1, {1, 2})}, weights),
              ElementsAre(101, 102, 202, 204));

  const std::string uneven = twoProjections(3, R"(type: "mixed")");
  EXPECT_EQ(completeModel(parseModel(uneven)).layers(1).bias_size(), 2);
  EXPECT_THAT(errorOf([&] {
                imagesFrom(uneven, {dense(1, {1, 2, 3})});
              }),
              HasSubstr("2 filters, and its size is 3"));
  const std::string unshared = twoProjections(3, R"(type: "mixed" shared_biases: false )");
  EXPECT_EQ(completeModel(parseModel(unshared)).layers(1).bias_size(), 3);
}

TEST(PoolMask, HasTheFirstMaximumOfEachChannelAndKeepsSequences) {
  NeuralNetwork network(parseModel(dataOf(2, 1, 2, 3) + R"(
      layers { name: "p" type: "pool" pool { pool_type: "max-pool-with-mask" size_x: 2 size_y: 2
                                             stride: 2 padding: 2 padding_y: 0 } }
      layers { type: "get_output" inputs { input_layer_name: "p" input_layer_argument: "mask" } })"));
  Argument x = dense(1, {1, 5, 2, 5, 0, 3, -4, -3, -1, -2, -3, -1});
  x.sequences = Ragged({0, 1});
  const Argument mask = network.forward({x}, PassType::Test).front();
  EXPECT_THAT(mask.value.toVector<float>(), ElementsAre(-1, 1, 5, -1, -1, 3, 2, -1));
  EXPECT_EQ(mask.sequenceLevels(), 1);
}

TEST(VolumePool, CountsOnlyWhatIsInsideAndFavoursTheFirstMaximum) {
  const Floats x = {1, 7, 7, 3, 2, 4};
  const auto layer = [](const char* type) {
    return fmt::format(
        R"(layers {{ type: "pool3d" pool {{ pool_type: "{}" size_x: 2 size_y: 1 stride: 2 }} }})",
        type);
  };
  EXPECT_THAT(imagesFrom(dataOf(1, 3, 1, 2) + layer("avg"), {dense(1, x)}), ElementsAre(4.5, 3));
  EXPECT_THAT(imagesFrom(dataOf(1, 3, 1, 2) + layer("max"), {dense(1, x)}), ElementsAre(7, 4));
  EXPECT_THAT(gradientThrough(dataOf(1, 3, 1, 2), layer("max"), x), ElementsAre(0, 1, 0, 0, 0, 1));
}

TEST(AdaptivePool, RoundsItsBinsOutwards) {
  const Floats x = {4, 1, 7, 2, 6};
  const auto pooled = [&](const char* type, int length) {
    return imagesFrom(dataOf(1, 1, 1, 5) + fmt::format(R"(layers {{ type: "pool" pool {{
        adaptive: true pool_type: "{}" output_x: {} output_y: 1 }} }})",
                                                       type, length),
                      {dense(1, x)});
  };
  EXPECT_THAT(pooled("max", 1), ElementsAre(7));
  EXPECT_THAT(pooled("avg", 2), Pointwise(FloatNear(1e-5), {4., 5.}));
  EXPECT_THAT(pooled("max", 3), ElementsAre(4, 7, 6));
  EXPECT_THAT(pooled("avg", 3), Pointwise(FloatNear(1e-5), {2.5, 10. / 3, 4.}));
  EXPECT_THAT(pooled("avg", 7), ElementsAre(4, 2.5, 4, 7, 4.5, 4, 6));
}

TEST(AdaptivePool, NeedsNoChangeOfLayoutForEvenBins) {
  const auto stepsOfPool = [](int length) {
    NeuralNetwork network(parseModel(dataOf(1, 1, 6, 6) + fmt::format(R"(
        layers {{ type: "conv" num_filters: 16 conv {{ filter_size: 1 }} }}
        layers {{ name: "p" type: "pool" pool {{ adaptive: true output_x: {} }} }}
        layers {{ type: "conv" num_filters: 1 conv {{ filter_size: 1 }} }})",
                                                                      length)));
    runOnce(network, randomBatch(network.config(), 1, 1), PassType::Test);
    int64_t steps = 0;
    for (const LayerTimers& timers : network.timers()) {
      if (timers.name == "p") steps += timers.forward.count;
    }
    return steps;
  };
  EXPECT_EQ(stepsOfPool(3), 1);
  EXPECT_EQ(stepsOfPool(4), 2);
}

TEST(Pyramid, AlwaysHasItsBinsAndGivesZeroOutsideTheImage) {
  // The second level pads a line above the image, and a column to its left.
  EXPECT_THAT(imagesFrom(dataOf(1, 1, 1, 3) + R"(layers { type: "spp" inputs {
                           spp_conf { pyramid_height: 2 pool_type: "avg" } } })",
                         {dense(1, {3, 6, 12})}),
              ElementsAre(7, 0, 0, 3, 9));
}

TEST(Geometry, DepthIsHandedOn) {
  const ModelConfig model = completeModel(parseModel(dataOf(2, 3, 4, 5) + R"(
      layers { type: "addto" } layers { type: "prelu" } layers { type: "layer_norm" }
      layers { name: "n" type: "batch_norm" }
      layers { type: "concat" input: ["x", "n"] }
      layers { type: "pool3d" pool { size_x: 2 } })"));
  const LayerConfig& last = *model.layers().rbegin();
  EXPECT_THAT((std::vector{last.size(), last.depth(), last.height(), last.width()}),
              ElementsAre(4 * 2 * 3 * 4, 2, 3, 4));
}

TEST(Geometry, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {R"(type: "conv" num_filters: 1 conv { filter_size: 1 })", "it is a volume"},
      {R"(type: "conv3d" num_filters: 1 conv { filter_size: 4 })", "the input's depth is only 3"},
      {R"(type: "conv3d" num_filters: 1 conv { filter_size: 1 channels: 3 })",
       "not 3 channels of depth 3, height 4 and width 5"},
      {R"(type: "fc" size: 8 } layers { type: "pool3d" pool { size_x: 1 channels: 1 })",
       "expected a volume"},
      {R"(type: "deconv3d" num_filters: 1 conv { filter_size: 1 padding: 2 })", "leaves nothing"},
      {R"(type: "deconv3d" num_filters: 1 conv { filter_size: 1 stride: 2 img_size: 11 })",
       "img_size is given as 11, but its windows make it 9 to 10"},
      {R"(type: "deconv3d" num_filters: 1 conv { filter_size: 1 stride: 1000 })", "the limit"},
      {R"(type: "pool3d" pool { size_x: 1 pool_type: "max-pool-with-mask" })", "only a 2-D pool"},
      {R"(type: "pool3d" pool { adaptive: true })", "output height is 0"},
      {R"(type: "pool3d" pool { adaptive: true output_x: 1 stride: 2 })", "also has a window"},
      {R"(type: "spp")", "pyramid_height is 0"},
      {R"(type: "mixed" input: ["x", "x"] operator_confs { type: "conv" input_indices: [0, 1]
          num_filters: 2 conv_conf { filter_size: 1 channels: 6 } })",
       "has size 120; expected 12"},
      {R"(type: "mixed" inputs { proj_conf { type: "conv" num_filters: -1 } })", "no num_filters"},
      {R"(type: "concat2" inputs { proj_conf { type: "conv" num_filters: 1
          conv_conf { filter_size: 1 channels: 6 } } } inputs { proj_conf { type: "scaling" } })",
       "follows a conv projection"},
  };
  for (const auto& [layer, message] : mistakes) {
    const ModelConfig model = parseModel(dataOf(2, 3, 4, 5) + "layers {" + layer + "}");
    EXPECT_THAT(errorOf([&] { completeModel(model); }), HasSubstr(message));
  }
}

}  // namespace
}  // namespace paddle::test
