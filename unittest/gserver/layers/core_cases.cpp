#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> coreCases() {
  const std::string ab = input("a", "size: 5") + input("b", "size: 5");
  return {
      {"fc", ab + R"(layers { type: "fc" size: 3 input: ["a", "b"] })"},
      {"fc_sparse", data("sparse", 7) + data("binary", 9) +
                        R"(layers { type: "fc" size: 40 input: ["sparse", "binary"] })"},
      {"fc_csr", ab + R"(layers { type: "fc" size: 4 input: ["a", "b"]
                                  param_attr { name: "w" is_sparse: true format: "csr" size: 7 } })"},
      {"fc_csc", ab + R"(layers { type: "mixed" size: 3 inputs { proj_conf { type: "fc" }
                                  param_attr { is_sparse: true format: "csc" size: 8 } } })"},
      {"sparse_made_dense",
       data("sparse", 7) + R"(layers { type: "addto" bias: true active_type: "tanh" })"},
      {"fc_shared", ab + R"(layers { type: "fc" size: 5 input: ["a", "b"] param_attr { name: "w" } }
                            layers { type: "fc" size: 5 param_attr { name: "w" } })"},
      {"mixed", ab + R"(layers { type: "mixed" size: 3 bias: true active_type: "tanh"
                                 inputs { input_layer_name: "a" proj_conf { type: "fc" } }
                                 inputs { input_layer_name: "b" proj_conf { type: "trans_fc" } } })"},
      {"embedding", data("label", 7) + R"(layers { type: "embedding" size: 3 })"},
      {"addto", ab + R"(layers { type: "addto" input: ["a", "b", "a"] active_type: "sigmoid" })"},
      {"concat", ab + R"(layers { type: "concat" input: ["b", "a", "b"] active_type: "tanh" })"},
      {"agent", ab + R"(layers { name: "unread" type: "agent" size: 2 } output_layer_names: "b")"},
      {"dropout", ab + R"(layers { type: "addto" active_type: "softmax" drop_rate: 0.4 })"},
  };
}

const bool kCoreCasesAdded = addLayerCases(coreCases());

}  // namespace
}  // namespace paddle::test
