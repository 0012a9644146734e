#include "unittest/gserver/layer_cases.h"

#include <fmt/core.h>

#include "gserver/layers/activations.h"

namespace paddle::test {
namespace {

/// A layer `name` that needs a gradient, fed by the data layer `kind`_`name`.
std::string input(const std::string& name, const std::string& shape,
                  const std::string& kind = "any") {
  return fmt::format(R"(
      layers {{ name: "{2}_{0}" type: "data" {1} }}
      layers {{ name: "{0}" type: "addto" bias: true }})",
                     name, shape, kind);
}

std::string image(const std::string& name, int channels, int height, int width) {
  return input(
      name, fmt::format("size: {} height: {} width: {}", channels * height * width, height, width));
}

std::vector<LayerCase> coreCases() {
  const std::string ab = input("a", "size: 5") + input("b", "size: 5");
  return {
      {"fc", ab + R"(layers { type: "fc" size: 3 input: ["a", "b"] })"},
      {"fc_shared", ab + R"(layers { type: "fc" size: 5 input: ["a", "b"] param_attr { name: "w" } }
                            layers { type: "fc" size: 5 param_attr { name: "w" } })"},
      {"mixed", ab + R"(layers { type: "mixed" size: 3 bias: true active_type: "tanh"
                                 inputs { input_layer_name: "a" proj_conf { type: "fc" } }
                                 inputs { input_layer_name: "b" proj_conf { type: "trans_fc" } } })"},
      {"addto", ab + R"(layers { type: "addto" input: ["a", "b", "a"] active_type: "sigmoid" })"},
      {"concat", ab + R"(layers { type: "concat" input: ["b", "a", "b"] active_type: "tanh" })"},
      {"dropout", ab + R"(layers { type: "addto" active_type: "softmax" drop_rate: 0.4 })"},
  };
}

std::vector<LayerCase> costCases() {
  const std::string label = R"(layers { name: "label" type: "data" size: 4 })";
  const std::string weight = R"(layers { name: "positive" type: "data" size: 1 })";
  const std::string guess =
      input("a", "size: 4") + R"(layers { name: "p" type: "addto" active_type: "softmax" })";
  return {
      {"cross_entropy", input("p", "size: 4", "positive") + label +
                            R"(layers { type: "cross_entropy" input: ["p", "label"] })"},
      {"cross_entropy_of_softmax",
       guess + label + weight +
           R"(layers { name: "cost" type: "cross_entropy" input: ["p", "label", "positive"] coeff: 0.5 }
              output_layer_names: ["cost", "p"])"},
      {"square_error", guess + weight +
                           R"(layers { name: "target" type: "data" size: 4 }
              layers { type: "square_error" input: ["p", "target", "positive"] coeff: 3 })"},
  };
}

std::vector<LayerCase> imageCases() {
  const std::string x = image("x", 4, 5, 6);
  const std::string blocked =
      image("x", 2, 4, 5) +
      R"(layers { name: "c" type: "conv" num_filters: 16 conv { filter_size: 2 } })";
  return {
      {"conv", x + R"(layers { type: "conv" num_filters: 3 active_type: "relu"
                               conv { filter_size: 3 filter_size_y: 2 padding: 1 stride: 2 } })"},
      {"conv_grouped_dilated", x + R"(layers { type: "conv" num_filters: 6 shared_biases: false
                                               conv { filter_size: 2 groups: 2 dilation: 2 } })"},
      {"conv_of_two", x + image("y", 1, 5, 6) + R"(
           layers { type: "conv" num_filters: 2 input: ["x", "y"]
                    conv { filter_size: 3 stride: 2 caffe_mode: false } })"},
      {"pool_max", blocked + R"(layers { type: "pool" pool { size_x: 2 stride: 2 } })"},
      {"pool_average",
       x + R"(layers { type: "pool" pool { pool_type: "avg" size_x: 3 stride: 2 padding: 1 } })"},
      {"pool_with_padding",
       blocked + R"(layers { type: "pool" pool { pool_type: "avg" size_x: 3 padding: 1
                                                                      exclude_mode: false } })"},
      {"batch_norm", x + R"(layers { type: "batch_norm" active_type: "tanh" })"},
      {"batch_norm_of_vector",
       input("a", "size: 6") + R"(layers { type: "fc" size: 3 active_type: "tanh" }
                                                          layers { type: "batch_norm" bias: false })"},
      {"batch_norm_residual", blocked + R"(layers { name: "n" type: "batch_norm" }
                                           layers { type: "addto" input: ["c", "n"] active_type: "softsign" })"},
  };
}

std::vector<LayerCase> activationCases() {
  std::vector<LayerCase> cases;
  for (const std::string& name : activations().names()) {
    const bool needsPositive = name == "log" || name == "sqrt" || name == "reciprocal";
    const std::string source =
        name == "sequence_softmax"
            ? input("a", "size: 3", "sequence") + R"(layers { type: "fc" size: 1 })"
            : input("a", "size: 5", needsPositive ? "positive" : "any");
    cases.push_back(
        {"activation_" + name,
         source + fmt::format(R"(layers {{ type: "addto" active_type: "{}" }})", name)});
  }
  return cases;
}

}  // namespace

std::vector<LayerCase> layerCases() {
  std::vector<LayerCase> all;
  for (const auto& family : {coreCases(), costCases(), imageCases(), activationCases()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  return all;
}

}  // namespace paddle::test
