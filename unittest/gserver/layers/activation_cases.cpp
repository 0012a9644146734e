#include <fmt/core.h>

#include "gserver/layers/activations.h"
#include "unittest/gserver/layer_cases.h"

namespace paddle::test {
namespace {

std::vector<LayerCase> activationCases() {
  std::vector<LayerCase> cases;
  for (const std::string& name : activations().names()) {
    const bool needsPositive = name == "log" || name == "sqrt" || name == "reciprocal";
    const std::string source =
        name == "sequence_softmax"
            ? input("a", "size: 3", "sequence") + R"(layers { type: "fc" size: 1 })"
            : input("a", "size: 5", needsPositive ? "positive" : "any");
    cases.push_back(
        {"activation_" + name,
         source + fmt::format(R"(layers {{ type: "addto" active_type: "{}" }})", name)});
  }
  return cases;
}

const bool kActivationCasesAdded = addLayerCases(activationCases());

}  // namespace
}  // namespace paddle::test
