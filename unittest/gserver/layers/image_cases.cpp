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

const bool kAdded = addLayerCases(imageCases());

}  // namespace
}  // namespace paddle::test
