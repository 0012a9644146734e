// What the Caffe reader makes of small nets. test_caffe.py checks what they compute.

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <fstream>

#include "convert/caffe/net.h"
#include "convert/graph/rewrites.h"
#include "convert/source.h"
#include "unittest/support.h"
#include "utils/files.h"

namespace paddle::convert {
namespace {

using test::AllOf;
using test::ElementsAre;
using test::errorOf;
using test::HasSubstr;
using testing::Key;

const std::string kImage = "input: 'x' input_shape { dim: [2, 2, 6, 6] }\n";

/// A line with a layer whose top is its name.
std::string layer(const std::string& name, const std::string& type, const std::string& bottom,
                  const std::string& more = "") {
  return fmt::format("layer {{ name: '{0}' type: '{1}' bottom: '{2}' top: '{0}' {3} }}\n", name,
                     type, bottom, more);
}

std::string caffemodel(const std::string& text) {
  caffe::NetParameter net;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &net));
  return net.SerializeAsString();
}

Graph read(const std::string& prototxt, const std::optional<std::string>& weights = {},
           Source source = {}) {
  const test::ScratchFolder folder;
  writeFile(source.model = folder / "net.prototxt", prototxt);
  if (weights) writeFile(source.weights = folder / "net.caffemodel", *weights);
  return readCaffe(source);
}

std::string errorIn(const std::string& prototxt, const std::optional<std::string>& weights = {}) {
  return errorOf([&] { read(prototxt, weights); });
}

std::map<std::string, Value> weightsIn(const Graph& graph) {
  std::map<std::string, Value> all;
  for (const Value& weight : weightsOf(graph)) all[weight->name] = weight;
  return all;
}

std::vector<float> valuesOf(const Graph& graph, const std::string& name) {
  return weightsIn(graph).at(name)->data.toVector<float>();
}

TEST(Caffe, LeavesTheBatchAndTheImageSizeFree) {
  const Graph graph =
      read(kImage + layer("c", "Convolution", "x",
                          "convolution_param { num_output: 4 kernel_size: [3, 2] group: 2 }"));
  EXPECT_THAT(graph.body.inputs[0]->dims, ElementsAre(-1, -1, -1, -1));
  EXPECT_EQ(graph.body.nodes[0].name, "c");
  EXPECT_THAT(weightsIn(graph).at("c.weight")->dims, ElementsAre(4, 1, 3, 2));
  EXPECT_THAT(specialize(graph, {{1, 2, 9, 4}}).body.outputs[0]->dims, ElementsAre(1, 4, 7, 3));
}

TEST(Caffe, FiltersLayersByPhaseLevelAndStage) {
  const std::string net =
      kImage + "state { level: 2 stage: 'a' }\n" +
      layer("test", "ReLU", "x", "include { phase: TEST }") +
      layer("train", "ReLU", "x", "exclude { phase: TEST }") +
      layer("low", "ReLU", "x", "include { max_level: 1 }") +
      layer("either", "ReLU", "x", "include { stage: 'b' } include { min_level: 2 }") +
      layer("both", "ReLU", "x", "include { stage: ['a', 'b'] }") +
      layer("not_a", "ReLU", "x", "include { not_stage: 'a' }") +
      layer("gone", "Fork", "x", "exclude { stage: 'a' } fork_param { n: 1 }");
  EXPECT_THAT(read(net).outputNames, ElementsAre("test", "either"));
  EXPECT_THAT(read(net, {}, {.isForTraining = true}).outputNames, ElementsAre("train", "either"));
}

TEST(Caffe, ListsAllThatIsUnsupportedAtOnce) {
  const std::string error =
      errorIn(kImage + layer("a", "MVN", "x", "mvn_param { eps: 1 }") +
              layer("b", "Pooling", "a", "pooling_param { pool: STOCHASTIC ceil_mode: false }") +
              layer("c", "MVN", "b") + "mem_param { on: true }");
  EXPECT_THAT(error, AllOf(HasSubstr("net.prototxt"),
                           HasSubstr("the layer type 'MVN': in 'a (line 2)', 'c (line 4)'"),
                           HasSubstr("'mvn_param' of LayerParameter: in 'a (line 2)'"),
                           HasSubstr("'ceil_mode' of PoolingParameter: in 'b (line 3)'"),
                           HasSubstr("STOCHASTIC pooling: in 'b (line 3)'"),
                           HasSubstr("'mem_param' of NetParameter: in 'the net (line 5)'")));
  EXPECT_THAT(errorIn(kImage + "layer: [{ name: 'a' type: 'A' },\n{ name: 'b' type: 'B' n: 1 }]"),
              AllOf(HasSubstr("'A': in 'a (line 2)'"), HasSubstr("Parameter: in 'b (line 3)'")));
}

TEST(Caffe, ListsTheEnumValuesOfForksToo) {
  EXPECT_THAT(errorIn(kImage + "layers { name: 'a', type: NORMALIZE, norm_param { n: [] }, }\n"
                               "layers < name: 'b'; type: POOLING; pooling_param { pool: L2 }; >\n"
                               "layers { name: 'c' type: RELU include { phase: TRAIN n: -1 } }"),
              AllOf(HasSubstr("'type: NORMALIZE': in 'a (line 2)'"),
                    HasSubstr("'norm_param' of V1LayerParameter: in 'a (line 2)'"),
                    HasSubstr("'pool: L2': in 'b (line 3)'"),
                    HasSubstr("'n' of NetStateRule: in 'c (line 4)'")));
}

TEST(Caffe, ReadsTextAsEditorsSaveIt) {
  const std::string net = kImage + layer("r", "Re' 'LU", "x", "relu_param{negative_slope:-.5f}");
  EXPECT_EQ(textOf(read("\xEF\xBB\xBF# \xC3\xA9\r\n" + net + "\r\n")), textOf(read(net)));
  std::string ofMac = "# a comment\n" + net;
  std::ranges::replace(ofMac, '\n', '\r');
  EXPECT_EQ(textOf(read(ofMac)), textOf(read(net)));
  EXPECT_THAT(errorIn(std::string("\xFF\xFE#\0", 4)), HasSubstr("UTF-16"));
  EXPECT_THAT(errorIn(net + "layer {\nname: 'a'"),
              HasSubstr("line 4: the text ends; expected the } of line 3"));
  EXPECT_THAT(errorIn(net + "fork {\n}\nlayer { name: 'a' loss_weight: 'b' }"),
              HasSubstr("line 5, in or after layer 'a'"));
}

TEST(Caffe, ChecksTheDeclarationsOfInputs) {
  const std::pair<const char*, const char*> cases[] = {
      {"input: 'x' input_dim: [1, 2, 3]", "it has 3 input_dim; expected 4 for each"},
      {"input: 'x' input_dim: [1, 2, 3, 4] input_shape {}", "both input_dim and input_shape"},
      {"input: ['x', 'y'] input_shape { dim: 1 }", "it has 1 input_shape; expected one for each"},
      {"\ninput: 'x' input_shape { dim: [1, 0] }", "line 2: layer 'input' (Input): the blob 'x'"},
      {"layer { type: 'Input' top: 'x' input_param { shape {} shape {} } }", "it has 2 shapes"},
      {"layer { type: 'Input' top: ['x', 'x'] input_param { shape {} } }", "two of that name"},
      {"layers { type: DATA top: 'x' }", "both `layer` and the older `layers`"},
  };
  for (const auto& [inputs, message] : cases) {
    EXPECT_THAT(errorIn(inputs + layer("r", "ReLU", "x")), HasSubstr(message));
  }
}

TEST(Caffe, GivesWeightsNamesThatFilesCanHave) {
  const Graph graph = read(kImage + layer("a/b", "Bias", "x") + layer("a:b", "Bias", "a/b") +
                           layer("c", "Bias", "a:b", "param { name: '..' }"));
  EXPECT_THAT(weightsIn(graph), ElementsAre(Key("_.."), Key("a_b.bias"), Key("a_b.bias_1")));
}

TEST(Caffe, UpgradesOldLayers) {
  const Graph graph = read(
      "input: ['x', 'y'] input_dim: [1, 2, 1, 1, 1, 1, 1, 1]"
      "layers { name: 'f' type: INNER_PRODUCT bottom: 'x' top: 'f' blobs_lr: [0, 2]"
      "         inner_product_param { num_output: 2 } }"
      "layers { name: 'loss' type: SOFTMAX_LOSS bottom: ['f', 'y'] loss_weight: 0.5 }",
      caffemodel(
          "layers { name: 'f' blobs { num: 1 channels: 1 height: 2 width: 2 data: [1, 2, 3, 4] }"
          "  blobs { num: 1 channels: 1 height: 1 width: 2 data: 9 double_data: [5, 6] } }"));
  EXPECT_THAT(valuesOf(foldWeights(graph), "f.weight"), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(valuesOf(graph, "f.bias"), ElementsAre(5, 6));
  EXPECT_FALSE(weightsIn(graph).at("f.weight")->weight->isTrained);
  EXPECT_EQ(weightsIn(graph).at("f.bias")->weight->learningRate, 2);
  EXPECT_EQ(graph.losses.at("loss"), 0.5);
}

TEST(Caffe, TakesANegativeRateForNone) {
  const Graph graph = read(kImage + layer("b", "Bias", "x", "param { lr_mult: -1 }"));
  EXPECT_FALSE(weightsOf(graph)[0]->weight->isTrained);
}

TEST(Caffe, SharesAParamAndKeepsTheCopyStoredLast) {
  const std::string net = kImage + layer("a", "Bias", "x", "param { name: 'w' }") +
                          layer("b", "Bias", "a", "param { name: 'w' lr_mult: 3 }");
  const Graph graph =
      read(net, caffemodel("layer { name: 'b' blobs { shape { dim: 2 } data: [1, 2] } }"
                           "layer { name: 'other' blobs { data: 1 } }"
                           "layer { name: 'a' blobs { shape { dim: 2 } data: [3, 4] } }"));
  EXPECT_EQ(weightsOf(graph).size(), 1);
  EXPECT_THAT(valuesOf(graph, "w"), ElementsAre(3, 4));
  EXPECT_EQ(weightsOf(graph)[0]->weight->learningRate, 3);
}

TEST(Caffe, JoinsABatchNormAndItsScaleUnlessAnotherLayerReadsBetween) {
  const std::string net = kImage + layer("n", "BatchNorm", "x") + layer("s", "Scale", "n");
  const Graph graph = read(
      net,
      caffemodel("layer { name: 'n' blobs { shape { dim: 2 } data: [2, 4] }"
                 " blobs { shape { dim: 2 } data: [6, 8] } blobs { shape { dim: 1 } data: 2 } }"));
  EXPECT_EQ(graph.body.nodes.size(), 1);
  EXPECT_THAT(valuesOf(graph, "n.mean"), ElementsAre(1, 2));
  EXPECT_THAT(valuesOf(graph, "n.variance"), ElementsAre(3, 4));
  EXPECT_EQ(weightsIn(graph).at("s.weight")->weight->initialMean, 1);
  const Graph apart = read(net + layer("r", "ReLU", "n"));
  EXPECT_EQ(std::ranges::count(apart.body.nodes, "batch_norm", &Node::op), 1);
}

TEST(Caffe, StartsWeightsAsTheirFillersSay) {
  const auto start = [](const std::string& filler) {
    return weightsOf(read(kImage + layer("d", "Deconvolution", "x",
                                         "convolution_param { num_output: 1 kernel_size: 2 "
                                         "bias_term: false " +
                                             filler + "}")))[0];
  };
  EXPECT_EQ(start("weight_filler { type: 'gaussian' std: 3 }")->weight->initialStd, 3);
  EXPECT_EQ(start("weight_filler { type: 'uniform' max: 4 }")->weight->initialMean, 2);
  EXPECT_EQ(start("weight_filler { type: 'msra' variance_norm: FAN_OUT }")->weight->initialStd,
            0.5);
  EXPECT_EQ(start("")->weight->initialStd, 0.5);
  EXPECT_THAT(start("weight_filler { type: 'bilinear' }")->data.toVector<float>(),
              testing::Each(0.25));
}

TEST(Caffe, TakesTheShapesOfADataLayerFromTheUser) {
  const std::string net = "layer { name: 'd' type: 'Data' top: ['x', 'y'] }" +
                          layer("loss", "SoftmaxWithLoss", "x", "bottom: 'y'") +
                          layer("r", "ReLU", "x", "loss_weight: 2");
  EXPECT_THAT(errorIn(net),
              HasSubstr("no shape for 'x'; give those of all inputs in --input_shapes"));
  const Graph graph = read(net, {}, {.inputShapes = {{4, 3}, {4}}});
  EXPECT_THAT(graph.losses, ElementsAre(std::pair("loss", 1.), std::pair("r_loss", 2.)));
}

TEST(Caffe, NamesTheLayerThatIsInconsistent) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"ReLU", "bottom: 'x'", "it has 2 bottoms; expected 1"},
      {"Concat", "bottom: 'z'", "no earlier layer makes its bottom 'z'"},
      {"Split", "top: 'x'", "its top 'x' is made twice"},
      {"ReLU", "include {} exclude {}", "both include and exclude"},
      {"ReLU", "param {}", "it has 1 param; expected at most 0"},
      {"Convolution", "convolution_param { num_output: 1 }", "kernel_size is"},
      {"Convolution", "convolution_param { num_output: 3 kernel_size: 1 group: 2 }", "group is 2"},
      {"Convolution", "convolution_param { num_output: 1 kernel_size: 7 }", "spans 7"},
      {"Convolution", "convolution_param { num_output: 1 kernel_size: 1 stride_h: 2 }",
       "stride is"},
      {"InnerProduct", "inner_product_param { num_output: 4000000000 }", "more than the limit"},
      {"Pooling", "pooling_param { kernel_size: 2 pad: 2 }", "pad is 2"},
      {"Pooling", "pooling_param { kernel_size: 1 stride: 3 }", "axis 2 starts at 6"},
      {"Pooling", "pooling_param { kernel_size: 1 global_pooling: true }", "either a kernel"},
      {"LRN", "lrn_param { local_size: 4 }", "odd"},
      {"Slice", "top: 'z' slice_param { slice_point: 2 }", "a slice_point is 2; expected 1 to 1"},
      {"Reshape", "reshape_param { shape { dim: [0, 0, 0, 0, 0] } }", "copies axis 4"},
      {"Scale", "scale_param { num_axes: 4 }", "do not fit"},
      {"Crop", "bottom: 'x' crop_param { offset: 1 }", "do not fit"},
      {"ArgMax", "argmax_param { axis: 1 top_k: 3 }", "top_k is 3; expected 1 to 2"},
      {"Accuracy", "bottom: 'x'", "its labels are"},
      {"Softmax", "softmax_param { axis: 4 }", "axis"},
      {"ReLU", "relu_param { engine: 7 }", "engine"},
  };
  for (const auto& [type, options, message] : cases) {
    EXPECT_THAT(errorIn(kImage + layer("bad", type, "x", options)),
                AllOf(HasSubstr("line 2"), HasSubstr("'bad'"), HasSubstr(message)));
  }
}

TEST(Caffe, RefusesWeightsThatDoNotFit) {
  const std::string net = kImage + layer("b", "Bias", "x");
  const auto errorWith = [&](const std::string& blobs) {
    return errorIn(net, caffemodel("layer { name: 'b' " + blobs + "}"));
  };
  EXPECT_THAT(errorWith(""), AllOf(HasSubstr("'b'"), HasSubstr("it has 0 blobs")));
  EXPECT_THAT(errorWith("blobs { num: 1 channels: 2 height: 1 width: 1 data: [1, 2] }"),
              HasSubstr("its shape is [1, 2, 1, 1]; expected [2]"));
  EXPECT_THAT(errorWith("blobs { shape { dim: 2 } data: 1 }"), HasSubstr("1 values; expected 2"));
  EXPECT_THAT(errorIn(net, ""), HasSubstr("the weights of none of its layers"));
}

TEST(Caffe, RefusesEveryTruncationAndDeepNesting) {
  const std::string net = kImage + layer("b", "Bias", "x");
  const std::string weights =
      caffemodel("layer { name: 'b' blobs { shape { dim: 2 } data: [1, 2] } }");
  for (size_t size = 0; size < weights.size(); ++size) {
    EXPECT_THAT(errorIn(net, weights.substr(0, size)), HasSubstr("net.caffemodel"));
  }
  for (size_t size = kImage.size() + 1; size < net.size() - 1; ++size) {
    EXPECT_THAT(errorIn(net.substr(0, size)), HasSubstr("net.prototxt"));
  }
  for (const char* level : {"a { ", "a: [ "}) {
    std::string deep;
    for (int i = 0; i < 200'000; ++i) deep += level;
    EXPECT_THAT(errorIn(deep), HasSubstr("net.prototxt"));
  }
  EXPECT_THAT(errorIn("a: " + std::string(1'000'000, '[')), HasSubstr("net.prototxt"));
}

/// Each folder has a `deploy.prototxt`, and in `shapes.tsv` the shapes that Caffe gives it.
TEST(CaffeShapesFolder, HasOnlyShapesThatMatch) {
  const char* folder = std::getenv("PADDLE_CAFFE_SHAPES");
  if (folder == nullptr) GTEST_SKIP() << "PADDLE_CAFFE_SHAPES names no folder";
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!entry.is_directory()) continue;
    const std::filesystem::path model = entry.path() / "deploy.prototxt";
    const Graph free = readCaffe({.model = model});
    const Graph graph = specialize(free, free.exampleDims);
    std::map<std::string, Lengths> ofLayers, found;
    for (const Node& node : graph.body.nodes) ofLayers[node.name] = node.outputs[0]->dims;
    for (const Value& input : graph.body.inputs) found["blob " + input->name] = input->dims;
    const std::map<std::string, Value> weights = weightsIn(graph);
    for (const auto& [spec, line] : caffe::readNet(model, caffe::TEST)) {
      std::string stem = spec.name();
      std::ranges::replace(stem, '/', '_');
      if (ofLayers.contains(spec.name())) found["blob " + spec.top(0)] = ofLayers[spec.name()];
      for (const auto& [role, index] : {std::pair(".weight", "/0"), std::pair(".bias", "/1")}) {
        const auto weight = weights.find(stem + role);
        if (weight != weights.end()) found["weight " + spec.name() + index] = weight->second->dims;
      }
    }
    std::ifstream table(entry.path() / "shapes.tsv");
    for (std::string kind, name, shape; table >> kind >> name >> shape;) {
      if (kind == "kind") continue;
      EXPECT_EQ(fmt::format("{}", fmt::join(found[fmt::format("{} {}", kind, name)], ",")), shape)
          << name;
      ++count;
    }
  }
  EXPECT_GT(count, 0) << folder << " holds no shapes";
  fmt::print("{} shapes\n", count);
}

}  // namespace
}  // namespace paddle::convert
