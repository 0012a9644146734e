// The form of exported files. unittest/trainer/test_export.py checks what they compute.

#include "convert/export/export.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include "gserver/layers/activations.h"
#include "gserver/layers/tensor/functions.h"
#include "gserver/machines/neural_network.h"
#include "proto/import/onnx.pb.h"
#include "proto/model_config.pb.h"
#include "unittest/support.h"
#include "utils/files.h"

namespace paddle::convert {
namespace {

using namespace test;
using ::testing::Contains;
using ::testing::Not;
using Names = std::vector<std::string>;

constexpr int64_t kLargestFile = 1 << 20;

Names onnxOperators(const ::onnx::GraphProto& graph) {
  Names all;
  for (const auto& node : graph.node()) all.push_back(node.op_type());
  return all;
}

const ::onnx::GraphProto& bodyOf(const ::onnx::GraphProto& graph, const std::string& name) {
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) {
      if (attribute.name() == name) return attribute.g();
    }
  }
  return ::onnx::GraphProto::default_instance();
}

class OnnxExport : public testing::Test {
 protected:
  /// The layer named y is the output.
  Names exportLayers(const std::string& layers) {
    ModelConfig config;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(layers, &config));
    config.add_output_layer_names("y");
    NeuralNetwork network(config, {.trainable = false});
    network.randParameters();
    parameters_ = network.getParameters();
    Names lines = exportOnnx(network.config(), parameters_, options_, path_);
    EXPECT_TRUE(model_.ParseFromString(readFile(path_, kLargestFile)));
    return lines;
  }

  ScratchFolder folder_;
  std::filesystem::path path_ = folder_ / "model.onnx";
  ExportOptions options_;
  ParameterList parameters_;
  ::onnx::ModelProto model_;
};

TEST_F(OnnxExport, InputsHoldWhatTheirReadersNeed) {
  options_.inputs["bag"] = {ValueShape::Kind::Sparse};
  EXPECT_THAT(
      exportLayers(R"(
    layers { name: "words" type: "data" size: 9 }
    layers { name: "vectors" type: "embedding" size: 3 }
    layers { name: "marks" type: "data" size: 2 }
    layers { type: "concat" input: ["vectors", "marks"] }
    layers { name: "pooled" type: "max" }
    layers { name: "bag" type: "data" size: 50 }
    layers { name: "y" type: "fc" size: 4 input: ["pooled", "bag"] })"),
      ElementsAre(
          "Input   words: int64 [batch, words_steps]", "Input   words_lengths: int64 [batch]",
          "Input   marks: float32 [batch, marks_steps, 2]", "Input   marks_lengths: int64 [batch]",
          "Input   bag: int64 [batch, bag_entries]",
          "Input   bag_values: float32 [batch, bag_entries]", "Output  y: float32 [batch, 4]"));
}

TEST_F(OnnxExport, ImagesKeepTheirShapeFromLayerToLayer) {
  EXPECT_THAT(
      exportLayers(R"(
    layers { name: "x" type: "data" size: 72 height: 6 width: 6 }
    layers { type: "conv" num_filters: 3 conv { filter_size: 3 } }
    layers { type: "batch_norm" active_type: "relu" }
    layers { name: "y" type: "pool" pool { size_x: 2 stride: 2 } })"),
      ElementsAre("Input   x: float32 [batch, 2, 6, 6]", "Output  y: float32 [batch, 3, 2, 2]"));
  EXPECT_THAT(onnxOperators(model_.graph()),
              ElementsAre("Conv", "BatchNormalization", "Relu", "MaxPool", "Identity"));
}

TEST_F(OnnxExport, AnLstmTakesOverTheProductBeforeItOrElseScans) {
  const std::string layers = R"(
    layers { name: "x" type: "data" size: 3 }
    layers { type: "fc" size: 8 }
    layers { name: "y" type: "lstmemory" active_type: )";
  exportLayers(layers + "'tanh' }");
  EXPECT_THAT(onnxOperators(model_.graph()), AllOf(Contains("LSTM"), Not(Contains("MatMul"))));
  exportLayers(layers + "'linear' }");
  EXPECT_THAT(onnxOperators(model_.graph()), AllOf(Contains("Scan"), Not(Contains("LSTM"))));
}

TEST_F(OnnxExport, BranchesAndLoopsHoldOnlyTheirOwnLayers) {
  exportLayers(R"(
    layers { name: "x" type: "data" size: 2 }
    layers { name: "test" type: "tensor_reduce" tensor { function: "max" } }
    layers { name: "h" type: "tensor_loop_state" input: "x" }
    layers { name: "fixed" type: "addto" input: "x" active_type: "abs" }
    layers { name: "both" type: "addto" input: ["h", "fixed"] }
    layers { name: "a" type: "addto" input: "both" active_type: "tanh" }
    layers { name: "b" type: "addto" input: "both" active_type: "relu" }
    layers { name: "next" type: "tensor_if" input: ["test", "a", "b"] }
    layers { name: "y" type: "tensor_while" input: ["h", "next"] user_arg: "state next"
             tensor { steps: 3 } })");
  const ::onnx::GraphProto& step = bodyOf(model_.graph(), "body");
  EXPECT_THAT(onnxOperators(model_.graph()), AllOf(Contains("Abs"), Not(Contains("Add"))));
  EXPECT_THAT(onnxOperators(step), ElementsAre("Add", "If", "Identity", "Identity"));
  EXPECT_THAT(onnxOperators(bodyOf(step, "then_branch")), ElementsAre("Tanh", "Identity"));
  EXPECT_THAT(onnxOperators(bodyOf(step, "else_branch")), ElementsAre("Relu", "Identity"));
}

TEST_F(OnnxExport, TakesEveryActivationAndFunction) {
  std::string layers = R"(layers { name: "x" type: "data" size: 1 })";
  for (const std::string& name : activations().names()) {
    layers += fmt::format(R"(layers {{ type: "addto" input: "x" active_type: "{}" }})", name);
  }
  for (const std::string& name : tensorFunctions().names()) {
    const std::vector<int> values(tensorFunctions().get(name).arity - 1, 2);
    layers += fmt::format(
        R"(layers {{ type: "tensor_elementwise" input: "x" tensor {{ function: "{}" values: [{}] }} }})",
        name, fmt::join(values, ","));
  }
  EXPECT_NO_THROW(exportLayers(layers + R"(layers { name: "y" type: "addto" input: "x" })"));
}

TEST_F(OnnxExport, NamesAllThatItCannotExportAndWritesNothing) {
  options_.inputs["x"] = {.sequenceLevels = 1};
  EXPECT_EQ(errorOf([&] {
              exportLayers(R"(
    layers { name: "x" type: "data" size: 4 }
    layers { name: "draw" type: "sampling_id" }
    layers { type: "embedding" size: 4 }
    layers { name: "windows" type: "max" seq_pool_stride: 2 }
    layers { name: "places" type: "max" input: "x" output_max_index: true }
    layers { name: "sum" type: "tensor_reduce" input: "x" tensor { function: "sum" axes: 0 } }
    layers { name: "y" type: "sampling_id" input: "windows" })");
            }),
            "cannot export what is not supported:"
            "\n  a layer on tensors that reads across sequences of different lengths: in 'sum'"
            "\n  output_max_index: in 'places'"
            "\n  sequence pooling with a stride: in 'windows'"
            "\n  the layer type 'sampling_id': in 'draw', 'y'");
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(OnnxExport, LargeWeightsLieBesideTheModel) {
  options_.mostInnerBytes = 2000;
  EXPECT_THAT(exportLayers(R"(
    layers { name: "x" type: "data" size: 30 }
    layers { type: "fc" size: 20 }
    layers { name: "y" type: "fc" size: 20 })")
                  .back(),
              HasSubstr("model.onnx.data"));
  const std::string data = readFile(externalDataPath(path_), kLargestFile);
  ASSERT_EQ(model_.graph().initializer_size(), 4);
  for (const auto& stored : model_.graph().initializer()) {
    const Tensor values =
        (*std::ranges::find(parameters_, stored.name(), &Parameter::name))->value();
    std::map<std::string, std::string> place;
    for (const auto& entry : stored.external_data()) place[entry.key()] = entry.value();
    EXPECT_EQ(place["location"], stored.dims_size() == 2 ? "model.onnx.data" : "");
    EXPECT_EQ(
        stored.has_raw_data()
            ? stored.raw_data()
            : data.substr(std::stoul(place["offset"]), std::stoul(place["length"])),
        std::string(static_cast<const char*>(values.address()), values.size() * sizeof(float)));
  }
}

}  // namespace
}  // namespace paddle::convert
