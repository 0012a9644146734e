#include <fmt/core.h>

#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

/// The best positions in each innermost sequence of data, which no parameter moves.
std::string positions(const std::string& name, const std::string& kind, int count) {
  return data(kind + "_" + name, 1) +
         layer("kmax_seq_score", fmt::format(R"(name: "{}" beam_size: {})", name, count));
}

/// One id, 0 or 1, for each sample.
std::string smallIds(const std::string& name) {
  return data("sequence_" + name, 2) + layer("seqlastins") +
         layer("maxid", fmt::format(R"(name: "{}")", name));
}

std::vector<LayerCase> rearrangingCases() {
  const std::string a = input("a", "size: 4", "sequence");
  const std::string nested = input("a", "size: 4", "nested");
  const std::string both = R"(input: ["a", "b"])";
  return {
      {"expand",
       a + layer("average", R"(name: "b")") + layer("expand", R"(input: ["b", "a"] bias: true)")},
      {"expand_as_ids", data("nested_label", 3) + a + layer("average", R"(name: "b")") +
                            layer("expand", R"(input: ["b", "nested_label"])")},
      {"expand_over_parts", nested + layer("average", R"(name: "b" trans_type: "seq")") +
                                layer("expand", R"(input: ["b", "a"] trans_type: "seq")")},
      {"seqconcat",
       a + input("b", "size: 4", "nested") + layer("seqconcat", both + R"( active_type: "tanh")")},
      {"seqconcat_with_itself", a + layer("seqconcat", R"(input: ["a", "a"])")},
      {"seqreshape", a + layer("seqreshape", "size: 6 bias: true")},
      {"subseq", smallIds("b") + smallIds("c") + a + layer("subseq", R"(input: ["a", "b", "c"])")},
      {"seq_slice_starts",
       positions("b", "sequence", 2) + a + layer("seq_slice", both + " select_first: true")},
      {"seq_slice_ends", positions("b", "nested", 4) + nested + layer("seq_slice", both)},
      {"sub_nested_seq", data("nested_score", 1) + layer("max", R"(trans_type: "seq")") +
                             layer("kmax_seq_score", R"(name: "b" beam_size: 3)") + nested +
                             layer("sub_nested_seq", both)},
  };
}

std::vector<LayerCase> windowCases() {
  const std::string a = input("a", "size: 3", "sequence");
  const auto context = [](const std::string& fields) {
    return fmt::format(R"(inputs {{ input_layer_name: "a" proj_conf {{ type: "context" {} }} }})",
                       fields);
  };
  const std::string padded = context("context_length: 5 trainable_padding: true");
  return {
      {"context", a + layer("mixed", context("context_start: -1 context_length: 4"))},
      {"context_of_data",
       data("sequence", 3) + layer("addto", R"(name: "a")") + layer("mixed", padded)},
      {"contexts_side_by_side",
       a + layer("concat2", padded + context("context_start: 2 context_length: 1"))},
      {"row_conv", a + layer("row_conv", "inputs { row_conv_conf { context_length: 2 } }")},
      {"row_conv_long", a + layer("row_conv", "inputs { row_conv_conf { context_length: 7 } }")},
  };
}

std::vector<LayerCase> gridCases() {
  const std::string grid = image("a", 2, 3, 4) + layer("blockexpand", R"(inputs {
      block_expand_conf { block_x: 3 block_y: 2 stride_x: 2 stride_y: 1 padding_x: 1 } })");
  const std::string front = grid + layer("fc", "size: 10");
  return {
      {"blockexpand", grid},
      {"mdlstmemory",
       front + layer("mdlstmemory", R"(directions: [true, false] active_type: "tanh")")},
      {"mdlstmemory_softmax", front + layer("mdlstmemory", R"(directions: [false, true] bias: false
          active_gate_type: "softmax" active_state_type: "softsign")")},
  };
}

const bool kSequenceCasesAdded =
    addLayerCases(rearrangingCases()) && addLayerCases(windowCases()) && addLayerCases(gridCases());

}  // namespace
}  // namespace paddle::test
