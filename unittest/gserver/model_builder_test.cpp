#include "gserver/machines/model_builder.h"

#include "unittest/gserver/network_support.h"

namespace paddle::test {
namespace {

constexpr const char* kImage = R"(layers { name: "x" type: "data" size: 126 height: 7 width: 9 })";

ModelConfig complete(const std::string& layers) {
  return completeModel(parseModel(kImage + layers));
}

std::vector<std::string> parametersOf(const ModelConfig& model) {
  std::vector<std::string> lines;
  for (const ParameterConfig& parameter : model.parameters()) {
    lines.push_back(fmt::format("{} {} {:.3g} {:.3g}{}", parameter.name(), parameter.size(),
                                parameter.initial_mean(), parameter.initial_std(),
                                parameter.is_static() ? " static" : ""));
  }
  return lines;
}

TEST(ModelBuilder, WorksOutSizesParametersAndNames) {
  const ModelConfig model = complete(R"(
      layers { name: "c" type: "conv" num_filters: 4 conv { filter_size: 3 padding: 1 } }
      layers { name: "n" type: "batch_norm" }
      layers { type: "pool" pool { size_x: 2 stride: 2 } }
      layers { type: "pool" pool { size_x: 2 stride: 2 ceil_mode: false } }
      layers { type: "fc" size: 5 })");
  std::vector<std::string> layers;
  for (const LayerConfig& layer : model.layers()) {
    layers.push_back(fmt::format("{} {} {} {}x{}", layer.name(), layer.type(), layer.size(),
                                 layer.height(), layer.width()));
  }
  EXPECT_THAT(layers,
              ElementsAre("x data 126 7x9", "c exconv 252 7x9", "n batch_norm 252 7x9",
                          "__pool_0__ pool 80 4x5", "__pool_1__ pool 16 2x2", "__fc_0__ fc 5 0x0"));
  EXPECT_THAT(parametersOf(model),
              ElementsAre("_c.w0 72 0 0.333", "_c.wbias 4 0 0", "_n.w0 4 1 0", "_n.w1 4 0 0 static",
                          "_n.w2 4 0 0 static", "_n.wbias 4 0 0", "___fc_0__.w0 80 0 0.25",
                          "___fc_0__.wbias 5 0 0"));
  EXPECT_THAT(model.input_layer_names(), ElementsAre("x"));
  EXPECT_THAT(model.output_layer_names(), ElementsAre("__fc_0__"));
}

TEST(ModelBuilder, GuessesTheShapeOfAFlatImage) {
  const ModelConfig model = complete(R"(layers { type: "fc" size: 24 }
                                        layers { type: "pool" pool { size_x: 1 channels: 2 } })");
  EXPECT_EQ(std::pair(model.layers(2).height(), model.layers(2).width()), std::pair(4UL, 3UL));
}

TEST(ModelBuilder, PrefersOwnAttributesToDeclaredOnesToDefaults) {
  const ModelConfig model = complete(R"(
      parameter_defaults { momentum: 0.9 initial_std: 0.5 }
      parameters { name: "_b.w0" momentum: 0.5 initial_std: 3 }
      layers { name: "a" type: "fc" size: 2 }
      layers { name: "b" type: "fc" size: 2 bias: false param_attr { initial_std: 2 } })");
  EXPECT_THAT(parametersOf(model), ElementsAre("_a.w0 252 0 0.5", "_a.wbias 2 0 0", "_b.w0 4 0 2"));
  EXPECT_EQ(model.parameters(1).momentum(), 0.9);
  EXPECT_EQ(model.parameters(2).momentum(), 0.5);
}

TEST(ModelBuilder, SaysWhatIsWrongAndWhere) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"(layers { name: "a" type: "batchnorm" })",
       "layer 'a' (batchnorm): unknown layer type 'batchnorm'; did you mean 'batch_norm'"},
      {R"(layers { type: "fc" size: 2 active_type: "ReLU" })", "did you mean 'relu'"},
      {R"(layers { type: "fc" size: 2 input: "X" })", "unknown layer 'X'; did you mean 'x'?"},
      {R"(layers { name: "x" type: "addto" })", "an earlier layer has the same name"},
      {R"(layers { type: "fc" })", "it has no size"},
      {R"(layers { type: "fc" size: 9999999999 })", "the limit is 2147483648"},
      {R"(layers { type: "addto" size: 5 })", "given as 5, but its inputs make it 126"},
      {R"(layers { type: "addto" drop_rate: 1.5 })", "drop_rate is 1.5; expected 0 to 1"},
      {R"(layers { type: "concat" bias: true })", "cannot have one"},
      {R"(layers { type: "cross_entropy" })", "it has 1 input; expected 2 to 3"},
      {R"(layers { name: "a" type: "fc" size: 2 } layers { type: "addto" input: ["x", "a"] })",
       "input 'a' has size 2; expected 126, as 'x' has"},
      {R"(layers { type: "conv" num_filters: 2 conv { filter_size: 8 } })",
       "its window spans 8, but the input's height is only 7"},
      {R"(layers { type: "conv" num_filters: 3 conv { filter_size: 1 groups: 2 } })", "2 groups"},
      {R"(layers { type: "conv" num_filters: 2 conv { filter_size: 1 stride: 0 } })",
       "stride along the height is 0"},
      {R"(layers { type: "conv" num_filters: 4000000000 conv { filter_size: 1 padding: 999999 } })",
       "past the limit"},
      {R"(layers { type: "pool" pool { size_x: 2 channels: 3 } })",
       "size 126, which is not 3 channels of height 7 and width 9"},
      {R"(layers { type: "pool" pool { size_x: 9999 stride: 99999 } })", "the limit is 1024 more"},
      {R"(layers { type: "conv" num_filters: 2 conv { filter_size: 1 output_x: 2 } })",
       "output_x is given as 2"},
      {R"(layers { type: "pool" pool { size_x: 2 output_x: 2 } })", "given as 2"},
      {R"(layers { type: "fc" size: 4 } layers { type: "pool" pool { size_x: 2 } })",
       "does not say how many channels"},
      {R"(layers { type: "fc" size: 2 param_attr { name: "w" } }
          layers { type: "fc" size: 126 param_attr { name: "w" } })",
       "parameter 'w' has the dims [126, 2]; this layer needs [2, 126]"},
      {R"(parameters { name: "_a.w" } layers { name: "a" type: "fc" size: 2 })",
       "did you mean '_a.w0'"},
      {R"(evaluators { type: "classification_error" input_layers: "x" })", "1 input_layers"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT(errorOf([&] { complete(entry.first); }), HasSubstr(entry.second));
  }
}

TEST(ModelBuilder, IsUnchangedByALayerThatFails) {
  const ModelConfig layers = parseModel(std::string(kImage) + R"(
      layers { type: "fc" size: 2 bias_attr { initial_std: -1 } }
      layers { type: "fc" size: 3 })");
  ModelBuilder builder;
  builder.addLayer(layers.layers(0));
  EXPECT_THAT(errorOf([&] { builder.addLayer(layers.layers(1)); }), HasSubstr("deviation -1"));
  builder.addLayer(layers.layers(2));
  EXPECT_EQ(builder.parameter("___fc_0__.w0").size(), 378);
}

TEST(ModelBuilder, WarnsOfASettingWithNoEffect) {
  ::testing::internal::CaptureStderr();
  complete(R"(layers { name: "p" type: "pool" pool { size_x: 2 } active_type: "relu" })");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("layer 'p' (pool): active_type has no effect"));
}

}  // namespace
}  // namespace paddle::test
