// Detection, and the image layers that have no window: values worked out by hand, and errors.

#include <numeric>

#include "math/boxes.h"
#include "math/response_norm.h"
#include "unittest/gserver/evaluators/support.h"
#include "unittest/gserver/layers/support.h"
#include "unittest/math/instruction_sets.h"

namespace paddle::test {
namespace {

using Floats = std::vector<float>;

Floats counting(int count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

std::string dataLayer(const std::string& name, int channels, int height, int width) {
  return fmt::format(R"(layers {{ name: "{}" type: "data" size: {} height: {} width: {} }})", name,
                     channels * height * width, height, width);
}

std::string dataLayer(const std::string& name, int size) {
  return fmt::format(R"(layers {{ name: "{}" type: "data" size: {} }})", name, size);
}

Argument detected(const std::string& model, const Arguments& inputs) {
  return NeuralNetwork(parseModel(model)).forward(inputs, PassType::Test).front();
}

Floats detectedValues(const std::string& model, const Arguments& inputs) {
  return detected(model, inputs).value.toVector<float>();
}

std::string detectionError(const std::string& model, const Arguments& inputs = {}) {
  return errorOf([&] { detected(model, inputs); });
}

/// `layers` read one image of 2 channels of 2 x 3, which counts from 1.
const std::string kImage = dataLayer("x", 2, 2, 3);
Floats ofImage(const std::string& layers) {
  return detectedValues(kImage + layers, {dense(1, counting(12))});
}

TEST(ImageTransforms, MoveValues) {
  EXPECT_THAT(ofImage(R"(layers { type: "pad" inputs { pad_conf { pad_w: [1, 0] } } })"),
              near({0, 1, 2, 3, 0, 4, 5, 6, 0, 7, 8, 9, 0, 10, 11, 12}));
  EXPECT_THAT(ofImage(R"(layers { type: "crop" axis: 1 offset: [1, 0, 1] shape: [9, 1, 2, 2] })"),
              near({8, 9, 11, 12}));
  EXPECT_THAT(ofImage(R"(layers { type: "crop" axis: 3 offset: 2 shape: [9, 9, 9, 1] })"),
              near({3, 6, 9, 12}));
  EXPECT_THAT(ofImage(R"(layers { type: "rotate" height: 2 width: 3 })"),
              near({4, 1, 5, 2, 6, 3, 10, 7, 11, 8, 12, 9}));
  EXPECT_THAT(ofImage(R"(layers { type: "maxout" inputs { maxout_conf { groups: 2 } } })"),
              near({7, 8, 9, 10, 11, 12}));
  EXPECT_THAT(ofImage(R"(layers { type: "bilinear_interp"
                          inputs { bilinear_interp_conf { out_size_y: 3 out_size_x: 2 } } })"),
              near({1, 3, 2.5, 4.5, 4, 6, 7, 9, 8.5, 10.5, 10, 12}));
}

TEST(ImageTransforms, RotateHandsOnTheTurnedShape) {
  EXPECT_THAT(ofImage(R"(layers { type: "rotate" height: 2 width: 3 }
                         layers { type: "crop" offset: 0 shape: [1, 2, 3, 1] })"),
              near({4, 5, 6, 10, 11, 12}));
}

TEST(ImageTransforms, CropTakesChannelsFromASecondInputOnlyIfAskedTo) {
  const auto model = [](int axis) {
    return kImage + dataLayer("like", 1, 1, 2) +
           fmt::format(
               R"(layers {{ type: "crop" input: ["x", "like"] size: 2 axis: {} offset: 1 }})",
               axis);
  };
  const Arguments inputs = {dense(1, counting(12)), dense(1, {0, 0})};
  EXPECT_THAT(detectedValues(model(1), inputs), near({11, 12}));
  EXPECT_THAT(detectedValues(model(2), inputs), near({5, 6, 11, 12}));
}

TEST(ImageTransforms, SwitchOrderMakesRowsOfPixelsWithinTheirSequences) {
  const Argument output = detected(
      kImage + R"(layers { type: "switch_order" reshape_conf { height_axis: [0, 1, 2] } })",
      {inSequences(dense(1, counting(12)), {0, 0, 1})});
  EXPECT_EQ(output.value.shape(), (Shape{6, 2}));
  EXPECT_THAT(output.value.toVector<float>(), near({1, 7, 2, 8, 3, 9, 4, 10, 5, 11, 6, 12}));
  EXPECT_EQ(output.sequences.length(1), 6);
}

TEST(ImageTransforms, MaxoutSendsATiesGradientToTheFirst) {
  NeuralNetwork network(parseModel(dataLayer("x", 3, 1, 1) + R"(
      layers { name: "b" type: "addto" bias: true }
      layers { type: "maxout" inputs { maxout_conf { groups: 3 } } })"));
  const auto results = runOnce(network, {dense(1, {1, 2, 2})}, PassType::Train);
  EXPECT_THAT(results.at("_b.wbias").toVector<float>(), ElementsAre(0, ::testing::Ne(0), 0));
}

TEST(ImageTransforms, ScaleSubRegionChecksItsBoxes) {
  const std::string model = kImage + dataLayer("box", 6) + R"(
      layers { type: "scale_sub_region" inputs { input_layer_name: "x" scale_sub_region_conf { value: 10 } }
               inputs { input_layer_name: "box" } })";
  const Argument x = dense(1, counting(12));
  EXPECT_THAT(detectedValues(model, {x, dense(1, {2, 2, 1, 1, 2, 3})}),
              near({1, 2, 3, 4, 5, 6, 7, 80, 90, 10, 11, 12}));
  EXPECT_THAT(detectionError(model, {x, dense(1, {1, 2, 1, 3, 1, 1})}), HasSubstr("rows 1 to 3"));
  EXPECT_THAT(detectionError(model, {x, dense(1, {0, 1, 1, 1, 1, 1})}),
              HasSubstr("channels 0 to 1"));
}

TEST(ImageTransforms, NormsAcrossChannels) {
  const auto normed = [](const std::string& type, const std::string& conf) {
    return detectedValues(
        dataLayer("x", 3, 1, 1) +
            fmt::format(R"(layers {{ type: "{}" inputs {{ norm_conf {{ {} }} }} }})", type, conf),
        {dense(1, {1, 2, 2})});
  };
  EXPECT_THAT(normed("norm", "size: 2 scale: 1 pow: 1"), near({1 / 6.F, 2 / 9.F, 2 / 5.F}));
  EXPECT_THAT(normed("mkldnn_lrn", "size: 2 scale: 2 pow: 1"), near({1 / 6.F, 2 / 9.F, 2 / 5.F}));
  EXPECT_THAT(normed("norm", "size: 999 scale: 1 pow: 1"), near({0.1, 0.2, 0.2}));

  NeuralNetwork network(parseModel(dataLayer("x", 3, 1, 1) + R"(
      layers { type: "norm" inputs { norm_conf { norm_type: "cross-channel-norm" } } })"));
  network.getParameters().front()->value().copyFrom(Tensor::of<float>({3, 6, -3}));
  EXPECT_THAT(network.forward({dense(1, {1, 2, 2})}, PassType::Test)[0].value.toVector<float>(),
              near({1, 4, -2}));
}

TEST(ImageTransforms, TheVectorResponseNormAgreesWithThePlainOne) {
  forEachInstructionSet([] {
    for (const int64_t block : {1, 8, 16}) {
      const ResponseNorm norm{{32, block}, 75, 1, 2, 0.8F, block == 8 ? 0.75F : 0.4F};
      const auto resultsOn = [&](Device& device) {
        const Tensor x = randomTensor({3, 32 * 75}, 1).to(device);
        const Tensor results = randomTensor({6, 32 * 75}, 2).to(device);
        normalizeResponses(norm, x, results.rowRange(0, 3));
        normalizeResponsesBackward(norm, x, randomTensor(x.shape(), 3).to(device),
                                   addTo(results.rowRange(3, 6)));
        return results;
      };
      EXPECT_TRUE(allClose(resultsOn(cpu()), resultsOn(isolatedDevice()))) << block;
    }
  });
}

TEST(ImageTransforms, RefuseWhatDoesNotFit) {
  const std::pair<std::string, std::string> cases[] = {
      {R"(type: "crop" offset: [1, 1] shape: [1, 2, 2, 2])",
       "cuts 2 from offset 1 along the height"},
      {R"(type: "crop" offset: [0, 0, 0] shape: [1, 2, 2, 2])", "3 offsets"},
      {R"(type: "crop")", "its shape has 0 numbers"},
      {R"(type: "pad" inputs { pad_conf { pad_h: 1 } })", "pad_h has 1 numbers"},
      {R"(type: "rotate" height: 5 width: 1)", "no number of planes"},
      {R"(type: "maxout" inputs { maxout_conf { groups: 3 } })", "divides its 2 channels"},
      {R"(type: "bilinear_interp")", "out_size_x is 0"},
      {R"(type: "switch_order" reshape_conf { height_axis: 1 })", "0, 1, 2, 3 cut in two"},
      {R"(type: "norm" inputs { norm_conf { norm_type: "rnorm" } })", "unknown norm_type"},
      {R"(type: "norm" inputs { norm_conf { size: 3 scale: -1 pow: 1 } })", "scale of 0 or more"},
  };
  for (const auto& [layer, message] : cases) {
    EXPECT_THAT(detectionError(fmt::format("{} layers {{ {} }}", kImage, layer)),
                HasSubstr(message));
  }
}

TEST(Detection, PriorsOfSeveralSizesLeaveOutARatioOfOne) {
  const Floats priors = detectedValues(dataLayer("x", 1, 10, 20) + R"(
      layers { name: "map" type: "pool" pool { size_x: 20 size_y: 10 } }
      layers { type: "priorbox"
               inputs { input_layer_name: "map" priorbox_conf { min_size: [2, 8] max_size: [8, 8]
                                                aspect_ratio: [1, 4] variance: [1, 2, 3, 4] } }
               inputs { input_layer_name: "x" } })",
                                       {dense(2, counting(400))});
  ASSERT_EQ(priors.size(), 8 * 8);
  const auto prior = [&](int i) { return Floats(&priors[8 * i], &priors[8 * i] + 8); };
  EXPECT_THAT(prior(0), near({0.45, 0.4, 0.55, 0.6, 1, 2, 3, 4}));
  EXPECT_THAT(prior(1), near({0.4, 0.3, 0.6, 0.7, 1, 2, 3, 4}));
  EXPECT_THAT(prior(2), near({0.4, 0.45, 0.6, 0.55, 1, 2, 3, 4}));
  EXPECT_THAT(prior(7), near({0.4, 0, 0.6, 1, 1, 2, 3, 4}));
}

TEST(Detection, ForcedMatchesAreThoseOfAnExhaustiveSearch) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const auto boxAt = [random = Random(seed)](int i) {  // on a coarse grid, for ties
      const auto draw = [&](int j) { return float(random.below(3, 4 * i + j)); };
      return Box{draw(0), draw(1), draw(0) + 1 + draw(2), draw(1) + 1 + draw(3)};
    };
    std::vector<PriorBox> priors(7);
    std::vector<Box> truths(6);
    for (int i = 0; i < 7; ++i) priors[i].box = boxAt(i);
    for (int i = 0; i < 6; ++i) truths[i] = boxAt(7 + i);
    std::vector<int64_t> want(7, PriorMatch::kNone);
    for (int round = 0; round < 6; ++round) {
      ScoredIndex best{0, -1};
      for (int pair = 0; pair < 42; ++pair) {
        const float overlap = overlapOf(priors[pair / 6].box, truths[pair % 6]);
        const bool isFree = want[pair / 6] < 0 && std::ranges::count(want, pair % 6) == 0;
        if (isFree && overlap > best.score) best = {overlap, pair};
      }
      if (best.index >= 0) want[best.index / 6] = best.index % 6;
    }
    const std::vector<PriorMatch> matches = matchPriors(priors, truths, 2);
    for (int i = 0; i < 7; ++i) EXPECT_EQ(matches[i].truth, want[i]) << seed;
  }
}

/// Four priors side by side, two classes, and predictions as plain vectors.
Argument stripes() {
  return dense(1, {0,   0, 0.25, 1, 1, 1, 1, 1, 0.25, 0, 0.5, 1, 1, 1, 1, 1,  //
                   0.5, 0, 0.75, 1, 1, 1, 1, 1, 0.75, 0, 1,   1, 1, 1, 1, 1});
}

const std::string kStripeData =
    dataLayer("priors", 32) + dataLayer("offsets", 16) + dataLayer("logits", 8);

std::string lossModel(const std::string& options) {
  return kStripeData + dataLayer("truths", 6) +
         fmt::format(R"(
      layers {{ name: "trained" type: "addto" input: "logits" bias: true }}
      layers {{ name: "loss" type: "multibox_loss"
                inputs {{ input_layer_name: "priors" multibox_loss_conf {{ {} }} }}
                inputs {{ input_layer_name: "truths" }} inputs {{ input_layer_name: "offsets" }}
                inputs {{ input_layer_name: "trained" }} }})",
                     options);
}

Arguments lossBatch(float label) {
  Floats offsets(32);
  offsets[0] = 0.5;
  offsets[5] = 3;
  return {stripes(), dense(2, offsets), dense(2, Floats(16)),
          inSequences(dense(2, {label, 0, 0, 0.25, 1, 0, 1, 0.25, 0, 0.5, 1, 0}), {0, 2, 2})};
}

TEST(Detection, TheLossRoundsDownItsNegativesAndHasItsGradientOnce) {
  NeuralNetwork network(parseModel(lossModel("num_classes: 2 neg_pos_ratio: 0.75")));
  const auto results = runOnce(network, lossBatch(1), PassType::Train);
  const float loss = (0.125F + 2.5F + 3 * std::log(2.F)) / 2;
  EXPECT_THAT(results.at("loss").toVector<float>(), near({loss, loss}));
  EXPECT_THAT(results.at("_trained.wbias").toVector<float>(),
              near({0.25, -0.25, 0.25, -0.25, -0.25, 0.25, 0, 0}));
}

TEST(Detection, TheLossRefusesBadClassesAndCounts) {
  EXPECT_THAT(detectionError(lossModel("num_classes: 2"), lossBatch(2)),
              AllOf(HasSubstr("input 'truths': row 0 has the class 2"), HasSubstr("'loss'")));
  EXPECT_THAT(detectionError(lossModel("num_classes: 3")), HasSubstr("expected 16 and 12"));
  EXPECT_THAT(detectionError(lossModel("num_classes: 2 background_id: 2")),
              HasSubstr("background_id"));
  Arguments batch = lossBatch(1);
  batch.back().sequences = {};
  EXPECT_THAT(detectionError(lossModel("num_classes: 2"), batch), HasSubstr("expected a sequence"));
}

TEST(Detection, OutputSuppressesClipsAndMayBeEmpty) {
  const auto model = [](const std::string& options) {
    return kStripeData + fmt::format(R"(
        layers {{ type: "detection_output"
                  inputs {{ input_layer_name: "priors" detection_output_conf {{ num_classes: 2 {} }} }}
                  inputs {{ input_layer_name: "offsets" }} inputs {{ input_layer_name: "logits" }} }})",
                                     options);
  };
  Floats offsets(16);
  offsets[4] = -1;    // the second prior moves onto the first
  offsets[12] = 0.5;  // the last one moves half out of the image
  const Arguments batch = {stripes(), dense(1, offsets),
                           dense(1, {0, 0, 0, std::log(3.F), 9, 0, 0, std::log(4.F)})};
  EXPECT_THAT(detectedValues(model("keep_top_k: 0"), batch),
              near({0, 1, 0.8, 0.875, 0, 1, 1, 0, 1, 0.75, 0, 0, 0.25, 1}));
  EXPECT_EQ(detected(model("keep_top_k: 1"), batch).rows(), 1);
  EXPECT_EQ(detected(model("confidence_threshold: 0.9"), batch).value.shape(), (Shape{0, 7}));
}

TEST(Detection, OnlyLayersThatSentTheirShapeAreReadAsImages) {
  const auto firstScore = [](const std::string& between) {
    const std::string model = dataLayer("priors", 32) + dataLayer("logits", 2, 1, 4) +
                              dataLayer("x", 4, 1, 4) + between + R"(
        layers { type: "detection_output"
                 inputs { input_layer_name: "priors" detection_output_conf { num_classes: 2 } }
                 inputs { input_layer_name: "offsets" } inputs { input_layer_name: "logits" } })";
    const Argument logits = dense(1, {0, std::log(3.F), 0, 0, 0, 0, 0, 0});
    return detectedValues(model, {stripes(), logits, dense(1, Floats(16))})[2];
  };
  EXPECT_NEAR(firstScore(R"(layers { name: "offsets" type: "pool" pool { size_x: 1 } })"), 0.5,
              1e-6);
  EXPECT_NEAR(firstScore(R"(layers { name: "offsets" type: "addto" })"), 0.75, 1e-6);
}

TEST(Detection, RoiPoolTakesRegionsThatLeaveTheMap) {
  const std::string model = dataLayer("x", 1, 2, 3) + dataLayer("regions", 5) + R"(
      layers { name: "map" type: "addto" input: "x" bias: true }
      layers { name: "pooled" type: "roi_pool"
               inputs { input_layer_name: "map"
                        roi_pool_conf { pooled_height: 1 pooled_width: 2 spatial_scale: 0.5 } }
               inputs { input_layer_name: "regions" } })";
  const Argument x = dense(1, {9, 2, 3, 4, 5, 6});
  NeuralNetwork network(parseModel(model));
  const auto results = runOnce(
      network, {x, dense(3, {0, -5, 0, 0, 2, 0, 1, 0, 4, 0, 0, 4, 2, 0, 0})}, PassType::Train);
  EXPECT_THAT(results.at("pooled").toVector<float>(), near({0, 9, 2, 3, 6, 6}));
  EXPECT_NE(results.at("_map.wbias").toVector<float>()[0], 0);
  EXPECT_THAT(detectionError(model, {x, dense(1, {1, 0, 0, 1, 1})}), HasSubstr("names image 1"));
  EXPECT_THAT(detectionError(model, {x, dense(1, {0, 0, 0, NAN, 1})}), HasSubstr("coordinate nan"));
}

/// Ten objects of class 1 in ten images, of which the first `hits` are found.
Arguments tenImages(int hits) {
  Floats found, truths;
  std::vector<int64_t> offsets = {0};
  for (int image = 0; image < 10; ++image) {
    truths.insert(truths.end(), {1, 0, 0, 1, 1, 0});
    offsets.push_back(image + 1);
    if (image < hits) found.insert(found.end(), {float(image), 1, 0.5, 0, 0, 1, 1});
  }
  return {{Tensor::of(found).reshaped({hits, 7})}, inSequences(dense(10, truths), offsets)};
}

TEST(Detection, MapReachesAnExactRecallAndCountsBatchesWithoutDetections) {
  const auto evaluator = evaluated("detection_map", tenImages(7));
  EXPECT_NEAR(evaluator->getValue("e"), 100. * 8 / 11, 1e-9);
  feed(*evaluator, tenImages(0));
  EXPECT_EQ(evaluator->report(), "Detection mAP=36.3636");
}

TEST(Detection, MapMarksDuplicatesAndSkipsDifficultTruths) {
  const Arguments batch = {dense(4, {0, 1, 0.9, 0,   0, 0.5, 1, 0, 1, 0.8, 0, 0, 0.5, 1,  //
                                     0, 1, 0.7, 0.5, 0, 1,   1, 0, 1, 0.6, 0, 1, 1,   2}),
                           inSequences(dense(4, {1, 0, 0, 0.5, 1, 0, 1, 0.5, 0, 1, 1, 1,  //
                                                 1, 0, 1, 1,   2, 0, 2, 0,   0, 1, 1, 0}),
                                       {0, 4})};
  const auto valueWith = [&](const std::string& options) {
    return evaluated("detection_map", batch, R"(ap_type: "Integral" )" + options)->getValue("e");
  };
  EXPECT_NEAR(valueWith(""), 100 * (1 + 2. / 3) / 2, 1e-9);
  EXPECT_NEAR(valueWith("evaluate_difficult: true"), 100 * (1 + 2. / 3 + 3. / 4) / 3, 1e-9);
  EXPECT_THAT(errorOf([&] {
                evaluated("detection_map", {tenImages(2)[0], batch[1]});
              }),
              HasSubstr("row 1 has the image 1"));
}

}  // namespace
}  // namespace paddle::test
