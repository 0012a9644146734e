#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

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

const bool kAdded = addLayerCases(costCases());

}  // namespace
}  // namespace paddle::test
