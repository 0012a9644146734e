#include "gserver/machines/network_types.h"

#include "proto/model_config.pb.h"

namespace paddle {
namespace {

// Sub-networks need no machine of their own: they are unconnected parts of one graph.
const bool kRegistered =
    registerNetwork<NeuralNetwork>("nn") && registerNetwork<NeuralNetwork>("multi_nn");

}  // namespace

Registry<NetworkFactory>& networkTypes() {
  static Registry<NetworkFactory> types("model type");
  return types;
}

std::unique_ptr<NeuralNetwork> makeNetwork(const ModelConfig& config, NetworkOptions options) {
  return networkTypes().get(config.type())(config, std::move(options));
}

}  // namespace paddle
