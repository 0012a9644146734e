#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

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
      {"frozen_batch_norm",
       x + R"(layers { type: "frozen_batch_norm" epsilon: 1 active_type: "tanh" })"},
      {"batch_norm_of_vector",
       input("a", "size: 6") + R"(layers { type: "fc" size: 3 active_type: "tanh" }
                                                          layers { type: "batch_norm" bias: false })"},
      {"batch_norm_residual", blocked + R"(layers { name: "n" type: "batch_norm" }
                                           layers { type: "addto" input: ["c", "n"] active_type: "softsign" })"},
  };
}

std::vector<LayerCase> convolutionCases() {
  const std::string x = image("x", 4, 3, 4);
  const std::string v = input("v", "size: 96 depth: 4 height: 2 width: 3");
  return {
      {"convt", x + R"(layers { type: "convt" num_filters: 6 active_type: "tanh" conv {
           filter_size: 3 filter_size_y: 2 stride: 2 padding: 1 dilation_y: 2 groups: 2 } })"},
      {"convt_between_blocks", x + R"(
           layers { type: "conv" num_filters: 16 conv { filter_size: 2 } }
           layers { type: "cudnn_convt" num_filters: 8 conv { filter_size: 2 stride: 2 } }
           layers { type: "pool" pool { pool_type: "avg" size_x: 3 stride: 3 } })"},
      {"convt_with_blank_edge", x + R"(layers { type: "convt" num_filters: 2
           conv { filter_size: 2 stride_y: 2 caffe_mode: false } })"},
      {"conv3d", v + R"(layers { type: "conv3d" num_filters: 6 input: ["v", "v"] conv {
           filter_size: 2 filter_size_z: 3 stride_z: 2 padding_z: 1 groups: 2 caffe_mode: false } })"},
      {"deconv3d", v + R"(layers { type: "deconv3d" num_filters: 2 shared_biases: false conv {
           filter_size: 2 filter_size_y: 1 stride_z: 2 padding_z: 1 groups: 2 } })"},
      {"batch_norm_of_volume", v + R"(layers { type: "batch_norm" active_type: "tanh" }
           layers { type: "conv3d" num_filters: 1 conv { filter_size: 2 } })"},
      {"conv_projections", x + image("y", 1, 1, 2) + R"(layers { type: "mixed" bias: true
           inputs { input_layer_name: "x"
                    proj_conf { type: "conv" num_filters: 2 conv_conf { filter_size: 2 } } }
           inputs { input_layer_name: "y"
                    proj_conf { type: "convt" num_filters: 2 conv_conf { filter_size: 2 } } }
           inputs { input_layer_name: "y" proj_conf { type: "fc" } } })"},
      {"conv_projections_side_by_side", x + R"(layers { type: "concat2" bias: true
           inputs { input_layer_name: "x"
                    proj_conf { type: "conv" num_filters: 2 conv_conf { filter_size: 1 } } }
           inputs { input_layer_name: "x" proj_conf { type: "conv" num_filters: 1
                                                      conv_conf { filter_size: 3 padding: 1 } } } })"},
      {"conv_operator", x + input("w", "size: 32") + R"(layers { type: "mixed" input: ["x", "w"]
           operator_confs { type: "conv" input_indices: [0, 1] num_filters: 2
                            conv_conf { filter_size: 2 stride: 2 padding: 1 } } })"},
      {"convt_operator", x + input("w", "size: 32") + R"(layers { type: "mixed" input: ["x", "w"]
           operator_confs { type: "convt" input_indices: [0, 1] num_filters: 2
                            conv_conf { filter_size: 2 stride: 2 padding: 1 } } })"},
  };
}

std::vector<LayerCase> poolCases() {
  const std::string x = image("x", 2, 5, 6);
  const std::string v = input("v", "size: 72 depth: 3 height: 3 width: 4");
  return {
      {"pool_with_mask", x + R"(
           layers { name: "p" type: "pool" pool { pool_type: "max-pool-with-mask" size_x: 2 } }
           layers { name: "m" type: "get_output"
                    inputs { input_layer_name: "p" input_layer_argument: "mask" } }
           output_layer_names: "p")"},
      {"pool3d_max", v + R"(layers { type: "pool3d" pool { size_x: 2 stride: 2 } })"},
      {"pool3d_average",
       v + R"(layers { type: "pool3d" pool { pool_type: "avg" size_x: 3 stride: 2 padding: 1 } })"},
      {"adaptive_max", x + R"(layers { type: "pool" pool { adaptive: true output_x: 4 } })"},
      {"adaptive_average", x + R"(layers { type: "pool" pool {
           adaptive: true pool_type: "avg" output_x: 7 output_y: 3 } })"},
      {"adaptive_of_volume",
       v + R"(layers { type: "pool3d" pool { adaptive: true output_x: 2 } })"},
      {"spp_max", x + R"(layers { type: "spp" inputs { spp_conf { pyramid_height: 3 } } })"},
      {"spp_average", x + R"(layers { type: "conv" num_filters: 16 conv { filter_size: 1 } }
           layers { type: "spp" inputs { spp_conf { pyramid_height: 2 pool_type: "avg" } } })"},
  };
}

const bool kImageCasesAdded =
    addLayerCases(imageCases()) && addLayerCases(convolutionCases()) && addLayerCases(poolCases());

}  // namespace
}  // namespace paddle::test
