#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> costCases() {
  const std::string label = R"(layers { name: "label" type: "data" size: 4 })";
  const std::string weight = R"(layers { name: "positive" type: "data" size: 1 })";
  const std::string guess =
      input("a", "size: 4") + R"(layers { name: "p" type: "addto" active_type: "softmax" })";
  const std::string odds =
      input("a", "size: 4") + R"(layers { name: "p" type: "addto" active_type: "sigmoid" })";
  const std::string features = input("a", "size: 3") + input("b", "size: 2");
  const std::string scores = input("left", "size: 1") + input("right", "size: 1");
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
      {"selfnorm", input("s", "size: 4", "positive") + label + weight + R"(
           layers { type: "multi_class_cross_entropy_with_selfnorm" input: ["s", "label", "positive"]
                    softmax_selfnorm_alpha: 0.4 coeff: 0.5 })"},
      {"sum_cost", features + R"(layers { type: "sum_cost" input: "a" coeff: 2 })"},
      {"smooth_l1", features + data("target", 3) + R"(
           layers { type: "smooth_l1" input: ["a", "target"] })"},
      {"huber_regression", features + data("target", 3) + weight + R"(
           layers { type: "huber_regression" input: ["a", "target", "positive"] delta: 0.6 })"},
      {"huber_classification", scores + data("label", 2) + weight + R"(
           layers { type: "huber_classification" input: ["left", "label", "positive"] })"},
      {"soft_binary", odds + data("unit", 4) + weight + R"(
           layers { type: "soft_binary_class_cross_entropy" input: ["p", "unit", "positive"] })"},
      {"multi_binary", odds + data("unit", 4) + data("sparse", 4) + label + weight + R"(
           layers { type: "multi_binary_label_cross_entropy" input: ["p", "unit"] }
           layers { type: "multi_binary_label_cross_entropy" input: ["p", "sparse"] coeff: 0.5 }
           layers { type: "multi_binary_label_cross_entropy" input: ["p", "label", "positive"] })"},
      {"rank_cost", scores + data("unit", 1) + data("label", 2) + weight + R"(
           layers { type: "rank-cost" input: ["left", "right", "unit", "positive"] coeff: 2 }
           layers { type: "rank-cost" input: ["positive", "right", "label"] }
           layers { type: "rank-cost" input: ["left", "left", "label"] })"},
      {.name = "lambda_cost",
       .model = input("score", "size: 1", "sequence") + weight + R"(
           layers { type: "lambda_cost" input: ["score", "positive"] NDCG_num: 2 })",
       .hasTrueGradient = false},
      {"hsigmoid", features + data("sparse", 5) + data("label", 6) + R"(
           layers { type: "hsigmoid" input: ["a", "b", "sparse", "label"] }
           layers { type: "hsigmoid" input: ["a", "label"] num_classes: 8 bias: false })"},
      {"nce", features + label + data("binary", 5) + weight + R"(
           layers { type: "nce" input: ["a", "b", "label"] active_type: "sigmoid" bias: false
                    num_neg_samples: 2 coeff: 0.5 }
           layers { type: "nce" input: ["a", "binary", "positive"] active_type: "exponential"
                    num_neg_samples: 3 neg_sampling_dist: [0.1, 0.4, 0, 0.2, 0.3] })"},
      {"validation", guess + label + data("query_label", 2) + weight + R"(
           layers { name: "auc" type: "auc-validation" input: ["p", "label", "positive"] }
           layers { type: "pnpair-validation" input: ["p", "label", "query_label"] }
           output_layer_names: ["auc", "p"])"},
  };
}

const bool kCostCasesAdded = addLayerCases(costCases());

}  // namespace
}  // namespace paddle::test
