#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> projectionCases() {
  const std::string ab = input("a", "size: 5") + input("b", "size: 5");
  return {
      {"table", data("label", 3) + R"(layers { type: "mixed" size: 40
           inputs { input_layer_name: "label" proj_conf { type: "table" } } })"},
      {"table_shared_with_transpose", data("label", 4) + R"(
           layers { type: "mixed" size: 3 param_attr { name: "w" } active_type: "tanh"
                    inputs { proj_conf { type: "table" } } }
           layers { type: "mixed" size: 4 param_attr { name: "w" }
                    inputs { proj_conf { type: "trans_fc" } } })"},
      {"projections_of_one_size", ab + R"(layers { type: "mixed" active_type: "tanh"
           inputs { input_layer_name: "a" proj_conf { type: "identity" } }
           inputs { input_layer_name: "b" proj_conf { type: "dot_mul" } }
           inputs { input_layer_name: "a" proj_conf { type: "scaling" } } })"},
      {"projections_of_columns", ab + R"(layers { type: "mixed"
           inputs { input_layer_name: "a" proj_conf { type: "identity_offset" offset: 1 } }
           inputs { input_layer_name: "a"
                    proj_conf { type: "slice" slices { start: 3 end: 5 } slices { end: 0 }
                                slices { start: 3 end: 4 } } } })"},
      {"dot_mul_operator", ab + R"(layers { type: "mixed" active_type: "tanh"
           inputs { input_layer_name: "a" }
           inputs { input_layer_name: "b" proj_conf { type: "fc" } }
           inputs { input_layer_name: "b" }
           operator_confs { type: "dot_mul" input_indices: [0, 2] dotmul_scale: -1.5 }
           operator_confs { type: "dot_mul" input_indices: [2, 2] } })"},
      {"concat2", ab + data("label", 3) + R"(layers { type: "concat2" bias: true active_type: "tanh"
           inputs { input_layer_name: "label" proj_conf { type: "table" output_size: 2 } }
           inputs { input_layer_name: "a" proj_conf { type: "identity" } }
           inputs { input_layer_name: "a" proj_conf { type: "identity_offset" offset: 3 } }
           inputs { input_layer_name: "b" proj_conf { type: "fc" output_size: 3 } } })"},
  };
}

std::vector<LayerCase> columnWeightCases() {
  const std::string x = input("x", "size: 6");
  const std::string maps =
      image("x", 2, 3, 3) + R"(layers { type: "conv" num_filters: 16 conv { filter_size: 2 } })";
  return {
      {"scale_shift", x + R"(layers { type: "scale_shift" })"},
      {"scale_shift_of_images", maps + R"(layers { type: "scale_shift" })"},
      {"prelu", x + R"(layers { type: "prelu" param_attr { initial_std: 1 } })"},
      {"prelu_of_data", data("x", 6) + R"(layers { type: "prelu" partial_sum: 3 })"},
      {"prelu_of_channels", maps + R"(layers { type: "prelu" partial_sum: 4 })"},
      {"prelu_of_half_channels", maps + R"(layers { type: "prelu" partial_sum: 2 })"},
      {"prelu_chain", x + R"(layers { type: "prelu" } layers { type: "prelu" }
           layers { type: "prelu" } layers { type: "prelu" } layers { type: "prelu" }
           layers { type: "addto" active_type: "stanh" })"},
      {"data_norm", x + R"(layers { type: "data_norm" })"},
  };
}

std::vector<LayerCase> productCases() {
  const std::string ab = input("a", "size: 4") + input("b", "size: 3");
  const std::string selective = ab + data("binary", 3) + R"(
      layers { type: "selective_fc" size: 3 input: ["a", "b", "binary"] )";
  return {
      {"tensor", ab + R"(layers { type: "tensor" size: 2 input: ["a", "b"] active_type: "tanh" })"},
      {"tensor_shared", ab + R"(
           layers { name: "y" type: "tensor" size: 3 input: ["b", "b"] }
           layers { type: "tensor" size: 3
                    inputs { input_layer_name: "y" input_parameter_name: "_y.w0" }
                    inputs { input_layer_name: "b" } })"},
      {"factorization_machine_beside_another_reader", ab + R"(
           layers { name: "y" type: "factorization_machine" factor_size: 3 input: "a" }
           layers { type: "concat" input: ["y", "a"] })"},
      {"factorization_machine_sparse", data("sparse", 7) + data("binary", 7) + R"(
           layers { name: "y" type: "factorization_machine" factor_size: 40 input: "sparse" }
           layers { name: "z" type: "factorization_machine" factor_size: 40 input: "binary"
                    param_attr { name: "_y.w0" } }
           layers { type: "concat" input: ["y", "z"] })"},
      {"selective_fc", selective + R"(active_type: "softmax" drop_rate: 0.3 })"},
      {"selective_fc_generation",
       selective + R"(active_type: "tanh" bias: false selective_fc_pass_generation: true })"},
      {"selective_fc_of_all_columns", selective + R"(has_selected_colums: false })"},
  };
}

const bool kWeightedCasesAdded = addLayerCases(projectionCases()) &&
                                 addLayerCases(columnWeightCases()) &&
                                 addLayerCases(productCases());

}  // namespace
}  // namespace paddle::test
