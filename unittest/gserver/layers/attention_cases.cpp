#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> attentionCases() {
  const std::string rows = input("a", "size: 6");
  const std::string steps = input("a", "size: 6", "sequence");
  return {
      {"layer_norm", rows + R"(layers { type: "layer_norm" active_type: "gelu" })"},
      {"layer_norm_without_bias", rows + R"(layers { type: "layer_norm" bias: false epsilon: 1 })"},
      {"sinusoids", steps + R"(layers { type: "position_embedding" })"},
      {"learnt_positions", steps + R"(layers { type: "position_embedding" max_positions: 3 })"},
      {"self_attention", steps + R"(layers { type: "self_attention" num_heads: 2 })"},
      {"causal_attention",
       steps + R"(layers { type: "self_attention" size: 4 causal: true bias: false })"},
      {"attention_over_sparse_rows",
       data("sparse_sequence", 7) + R"(layers { type: "self_attention" size: 3 num_heads: 3 })"},
      {"pairwise_dot", rows + R"(layers { type: "pairwise_dot" factor_size: 2 })"},
      {"pairwise_dot_sum", rows + R"(layers { type: "pairwise_dot_sum" factor_size: 2 })"},
  };
}

const bool kAttentionCasesAdded = addLayerCases(attentionCases());

}  // namespace
}  // namespace paddle::test
