#include "gserver/machines/network_types.h"

#include "proto/model_config.pb.h"

namespace paddle {
namespace {

// One machine serves all: sub-networks are unconnected parts of its graph, and a group is a step.
const bool kNetworkTypesRegistered = registerNetwork<NeuralNetwork>("nn") &&
                                     registerNetwork<NeuralNetwork>("recurrent_nn") &&
                                     registerNetwork<NeuralNetwork>("multi_nn");

}  // namespace

Registry<NetworkFactory>& networkTypes() {
  static Registry<NetworkFactory> types("model type");
  return types;
}

std::unique_ptr<NeuralNetwork> makeNetwork(const ModelConfig& config, NetworkOptions options) {
  return networkTypes().get(config.type())(config, std::move(options));
}

}  // namespace paddle
