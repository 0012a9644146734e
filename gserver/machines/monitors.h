#pragma once

#include <array>
#include <memory>
#include <vector>

#include "gserver/evaluators/evaluator.h"
#include "gserver/layers/monitor.h"
#include "gserver/layers/pass_type.h"

namespace paddle {

class LayerConfig;

/// The monitors of a network's layers. Training and testing are counted apart.
class Monitors {
 public:
  /// `model` must outlive this.
  explicit Monitors(const ModelConfig& model);

  /// The layers whose outputs `observe` asks for.
  std::vector<std::string> inputNames() const;

  void observe(PassType pass, const LayerOutputs& outputs);
  /// Reports on the kind of pass that was observed last, and starts that afresh.
  void finishPass(const std::string& predictFile);

 private:
  std::vector<const LayerConfig*> layers_;
  std::array<std::vector<std::unique_ptr<Monitor>>, 2> running_;
  bool isTesting_ = false;
};

/// The layers that every plan of a model keeps: its outputs, and what evaluators and monitors read.
std::vector<std::string> watchedLayers(const ModelConfig& model);

}  // namespace paddle
