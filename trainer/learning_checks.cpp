#include "trainer/learning_checks.h"

#include <algorithm>
#include <set>

#include "gserver/layers/definition.h"
#include "utils/logging.h"

namespace paddle {
namespace {

int64_t trainableCount(const NeuralNetwork& network) {
  return std::ranges::count_if(network.getParameters(),
                               [](const auto& parameter) { return !parameter->isStatic(); });
}

void warnOfUnnormalisedPredictions(const ModelConfig& model) {
  std::set<std::string> unnormalised;
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() == "fc" && !layer.active_type().ends_with("softmax")) {
      unnormalised.insert(layer.name());
    }
    if (layer.type() != "multi-class-cross-entropy") continue;
    if (const std::string& input = layer.inputs(0).input_layer_name();
        unnormalised.contains(input)) {
      warnOnce(
          fmt::format("cross-entropy takes probabilities, but layer '{}' has no softmax", input));
    }
  }
}

}  // namespace

void requireAbleToLearn(const NeuralNetwork& network) {
  require(network.hasCost(), "the network has no cost layer, so it can learn nothing");
  require(
      std::ranges::any_of(network.config().layers(),
                          [](const auto& layer) { return isCost(layer) && layer.coeff() != 0; }),
      "every cost has coeff 0, so the network can learn nothing");
  require(trainableCount(network) > 0,
          "the network has no trainable parameter, so it can learn nothing");
  warnOfUnnormalisedPredictions(network.config());
}

void requireGradientsArrive(const NeuralNetwork& network,
                            const std::vector<std::string>& unreached) {
  if (unreached.empty()) return;
  require(
      std::ssize(unreached) < trainableCount(network),
      "no cost sends a gradient to any trainable parameter, so the network can learn nothing; a "
      "cost's first input must be the prediction, and its label gets no gradient");
  warnOnce(
      fmt::format("no cost sends a gradient to parameter '{}'{}", unreached.back(),
                  unreached.size() > 1 ? fmt::format(" or {} more", unreached.size() - 1) : ""));
}

std::vector<std::string> unreportedCosts(const NeuralNetwork& network) {
  const auto& outputs = network.config().output_layer_names();
  const std::set<std::string> reported(outputs.begin(), outputs.end());
  std::vector<std::string> names;
  for (const LayerConfig& layer : network.config().layers()) {
    if (isCost(layer) && !reported.contains(layer.name())) names.push_back(layer.name());
  }
  return names;
}

}  // namespace paddle
