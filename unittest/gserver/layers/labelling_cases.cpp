#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> labellingCases() {
  const std::string scores = input("x", "size: 9", "sequence");
  const std::string tags = data("sequence_label", 9);
  const std::string text = data("sequence_label", 8);
  return {
      {"crf", scores + tags + data("positive_sequence", 1) + R"(
           layers { name: "weight" type: "average" input: "positive_sequence" }
           layers { name: "plain" type: "crf" input: ["x", "sequence_label"] }
           layers { type: "crf" input: ["x", "sequence_label", "weight"] coeff: 0.5 })"},
      {"crf_decoding", scores + tags + R"(
           layers { name: "best" type: "crf_decoding" input: "x" }
           layers { name: "wrong" type: "crf_decoding" input: ["x", "sequence_label"] }
           output_layer_names: ["best", "wrong"])"},
      {"ctc", scores + text + R"(
           layers { name: "p" type: "addto" input: "x" active_type: "softmax" }
           layers { type: "ctc" input: ["p", "sequence_label"] }
           layers { type: "warp_ctc" input: ["x", "sequence_label"] blank: 8 })"},
  };
}

const bool kLabellingCasesAdded = addLayerCases(labellingCases());

}  // namespace
}  // namespace paddle::test
