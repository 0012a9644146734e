#pragma once

#include <functional>
#include <memory>
#include <string>

#include "gserver/layers/value_shape.h"
#include "gserver/machines/sub_models.h"

namespace paddle {

class EvaluatorConfig;
class LayerConfig;
class MemoryConfig;
class ParameterConfig;

/// The one place where configs are completed and checked. Text configs and the Python DSL give it
/// short layers, one at a time, and it fills in widths, geometry, parameters and defaults. A layer
/// that is already complete keeps its meaning. A call that throws changes nothing.
class ModelBuilder {
 public:
  ModelBuilder();
  ~ModelBuilder();

  /// One of `networkTypes()`; "nn" until it is set. A group turns "nn" into "recurrent_nn", which
  /// replaces no other type.
  void setModelType(const std::string& type);
  /// The layers, evaluators, inputs and outputs that follow belong to this sub-network, which is
  /// made if it is new. Sub-networks share parameters, but cannot read each other's layers.
  void enterSubModel(const std::string& name);

  /// Attributes for the parameters made from now on that do not give their own.
  void setParameterDefaults(const ParameterConfig& defaults);
  /// The rule gives `is_sparse`, `format` and `need_compact` for the parameters made from now on,
  /// in place of their own. An empty one ends that.
  void setStorageRule(std::function<ParameterConfig(const std::string& name)> rule);
  /// Makes a parameter ahead of the layers that will name it. Without a size it only gives
  /// attributes, which the first such layer completes.
  void declareParameter(const ParameterConfig& parameter);

  /// Returns the completed layer.
  const LayerConfig& addLayer(const LayerConfig& layer);
  void addEvaluator(const EvaluatorConfig& evaluator);

  /// Begins a recurrent group from its `name`, `reversed` and `in_links`, by adding its layer and
  /// a `scatter_agent` for each link. The layers and evaluators that follow are its step.
  void beginGroup(const SubModelConfig& group);
  /// Adds a memory to the step, and returns its agent. `agent` gives the size, unless the boot
  /// layer does, and in `bias_attr` the attributes of a boot bias.
  const LayerConfig& addMemory(const MemoryConfig& memory, const LayerConfig& agent);
  /// Says which layer a memory of the step remembers, if that was not known when it was added.
  void setMemoryInput(const std::string& agent, const std::string& layer);
  /// Ends the innermost group with the `out_links` and `generator` of `group`, and adds the outer
  /// layer of each link.
  void endGroup(const SubModelConfig& group);

  /// With no inputs given, all data layers are fed, in order. With no outputs, the cost layers are
  /// reported, or failing that the last layer.
  void addInput(const std::string& layer);
  void addOutput(const std::string& layer);

  const LayerConfig& layer(const std::string& name) const;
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
