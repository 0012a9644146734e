#pragma once

#include "gserver/machines/neural_network.h"
#include "utils/registry.h"

namespace paddle {

using NetworkFactory = std::unique_ptr<NeuralNetwork> (*)(const ModelConfig&, NetworkOptions);

/// What `ModelConfig.type` can name: "nn", "recurrent_nn", "multi_nn", and any subclass that a
/// program adds.
Registry<NetworkFactory>& networkTypes();

template <class Network>
bool registerNetwork(const std::string& type) {
  return networkTypes().add(
      type,
      [](const ModelConfig& config, NetworkOptions options) -> std::unique_ptr<NeuralNetwork> {
        return std::make_unique<Network>(config, std::move(options));
      });
}

/// A network of the config's type.
std::unique_ptr<NeuralNetwork> makeNetwork(const ModelConfig& config, NetworkOptions options = {});

}  // namespace paddle
