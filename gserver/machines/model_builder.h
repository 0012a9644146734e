#pragma once

#include <memory>
#include <string>

#include "gserver/layers/value_shape.h"

namespace paddle {

class EvaluatorConfig;
class LayerConfig;
class ModelConfig;
class ParameterConfig;

/// The sub-model that a builder starts in. In a plain model it is the only one.
constexpr const char* kRootModel = "root";

/// The one place where configs are completed and checked. Text configs and the Python DSL give it
/// short layers, one at a time, and it fills in widths, geometry, parameters and defaults. A layer
/// that is already complete keeps its meaning. A call that throws changes nothing.
class ModelBuilder {
 public:
  ModelBuilder();
  ~ModelBuilder();

  /// One of `networkTypes()`; "nn" until it is set.
  void setModelType(const std::string& type);
  /// The layers, evaluators, inputs and outputs that follow belong to this sub-network, which is
  /// made if it is new. Sub-networks share parameters, but cannot read each other's layers.
  void enterSubModel(const std::string& name);

  /// Attributes for the parameters made from now on that do not give their own.
  void setParameterDefaults(const ParameterConfig& defaults);
  /// Makes a parameter ahead of the layers that will name it. Without a size it only gives
  /// attributes, which the first such layer completes.
  void declareParameter(const ParameterConfig& parameter);

  /// Returns the completed layer.
  const LayerConfig& addLayer(const LayerConfig& layer);
  void addEvaluator(const EvaluatorConfig& evaluator);

  /// With no inputs given, all data layers are fed, in order. With no outputs, the cost layers are
  /// reported, or failing that the last layer.
  void addInput(const std::string& layer);
  void addOutput(const std::string& layer);

  const ValueShape& shapeOf(const std::string& layer) const;
  const ParameterConfig& parameter(const std::string& name) const;

  ModelConfig finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// One entry of a repeated field of a ModelConfig.
struct ModelEntry {
  std::string field;  ///< "layers", "parameters", "evaluators", "input_layer_names", ...
  int index = 0;
};

/// Passes a whole config, short or complete, through a builder. While it works, `current` says
/// which entry it is at, so that a caller who catches an Error can name the line.
ModelConfig completeModel(const ModelConfig& config, ModelEntry* current = nullptr);

}  // namespace paddle
