#pragma once

#include <functional>
#include <map>
#include <memory>

#include "gserver/machines/neural_network.h"

namespace paddle {

/// The images that an input holds, where they are not those of the config.
struct FrameShape {
  int64_t size = 0;  ///< of a row, with all channels
  int64_t height = 0;
  int64_t width = 0;

  auto operator<=>(const FrameShape&) const = default;
};

/// By the number of the input.
using FrameShapes = std::map<int, FrameShape>;

/// A network that only predicts. Each thread has its own, and all have one copy of the weights.
class SharedNetwork {
 public:
  /// The parameters start as zeros.
  SharedNetwork(const ModelConfig& config, NetworkOptions options);
  /// On those weights of `origin` that `config` names. Another thread may be using `origin`.
  SharedNetwork(const ModelConfig& config, const SharedNetwork& origin);

  const ModelConfig& config() const { return network_->config(); }

  /// Calls `change` while no thread computes with the weights.
  void changeWeights(const std::function<void(NeuralNetwork&)>& change);

  /// For other `frames` the network is completed and planned again. It is an Error if that would
  /// change the size of a parameter.
  Arguments forward(const Arguments& inputs, PassType pass, const FrameShapes& frames = {});
  Argument getLayerOutput(const std::string& layer);

 private:
  struct Weights;

  std::unique_ptr<NeuralNetwork> onSameWeights(const ModelConfig& config) const;
  NeuralNetwork& networkFor(FrameShapes frames);

  std::shared_ptr<Weights> weights_;
  std::unique_ptr<NeuralNetwork> network_;
  std::map<FrameShapes, std::unique_ptr<NeuralNetwork>> forOtherFrames_;
  NeuralNetwork* last_ = nullptr;
  Arguments lastInputs_;
};

}  // namespace paddle
