#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::string matched(const std::string& kind) {
  return input("x", "size: 3", kind) + input("y", "size: 3", kind) + R"(
      layers { name: "match" type: "match_matrix_tensor" input: ["x", "y"] channel_num: 2 })";
}

constexpr const char* kStridedAndPooled = R"(
    layers { name: "conv" type: "var_conv_2d" input: ["match", "x", "y"] num_filters: 3
             conv { channels: 2 filter_size: 2 filter_size_y: 3 stride: 2 } active_type: "tanh" }
    layers { type: "sequence_topk_avg_pooling" channel_num: 3 topks: [1, 3]
             inputs { input_layer_name: "conv" }
             inputs { input_layer_name: "conv" input_layer_argument: "row" }
             inputs { input_layer_name: "conv" input_layer_argument: "col" } })";

std::string fused(int sizeOfX, int sizeOfY, const std::string& fields) {
  return input("x", "size: " + std::to_string(sizeOfX)) +
         input("y", "size: " + std::to_string(sizeOfY)) +
         "layers { type: 'fused_elemwise_activation' " + fields + " }";
}

std::vector<LayerCase> matchingCases() {
  return {
      {"match_matrix_tensor", matched("sequence")},
      {"var_conv_2d", matched("sequence") + R"(
          layers { type: "var_conv_2d" input: ["match", "x", "y"] num_filters: 2
                   conv { channels: 2 filter_size: 3 } })"},
      {"topk_pooling_by_ids_and_sparse_rows",
       matched("sequence") + data("label_sequence", 5) + data("sparse_sequence", 5) + R"(
          layers { type: "sequence_topk_avg_pooling" channel_num: 2 topks: [2, 1, 5]
                   input: ["match", "label_sequence", "sparse_sequence"] })"},
      {"matcher_with_strides", matched("sequence") + kStridedAndPooled},
      {"matcher_of_nested_sequences", matched("nested") + kStridedAndPooled},
      {"fused_pair", fused(4, 4, "input: ['x', 'y'] functor_list: ['elementwise_mul', 'tanh']")},
      {"fused_pair_with_one_x_a_row", fused(1, 4, R"(input: ["x", "y"] save_intermediate_out: false
          functor_list: ["elementwise_mul", "sigmoid"])")},
      {"fused_pair_on_three_axes", fused(6, 2, R"(functor_list: ["tanh", "elementwise_add"] axis: 0
          inputs { input_layer_name: "x" dims: [-1, 2, 3] } inputs { input_layer_name: "y" })")},
  };
}

const bool kMatchingCasesAdded = addLayerCases(matchingCases());

}  // namespace
}  // namespace paddle::test
