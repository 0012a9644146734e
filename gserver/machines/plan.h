#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gserver/machines/graph.h"
#include "gserver/machines/profile.h"

namespace paddle {

class WeightsFirst;

/// A finished graph, with all that can be worked out before a batch: which steps need gradients,
/// when each value dies, and when each parameter's gradient is complete.
struct Plan {
  struct Step {
    Graph::Node node;  ///< without its blocks, which have become these plans
    std::vector<std::shared_ptr<const Plan>> blocks;
    std::string label;  ///< for stack traces, in the config's terms
    LayerTimers* timers = nullptr;
    Layouts layouts;
    bool needsBackward = false;
    bool startsGradient = false;                 ///< it is a cost, or a block of it holds one
    const WeightsFirst* weightsFirst = nullptr;  ///< the layer, if it is one
    /// For each operand: no later step reads it, and it is not kept.
    std::vector<bool> isLastRead;
    /// The trained parameters that no earlier step uses.
    std::vector<Parameter*> firstUses;
  };

  Plan(Graph graph, const ModelConfig& model, Profile& profile);

  std::vector<Graph::Value> values;
  std::vector<bool> needsGradient;  ///< for each value
  /// For each value: the config's layer that it is, or is a part of, for messages.
  std::vector<std::string> names;
  std::vector<Step> steps;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::map<std::string, ValueId> kept;
  std::vector<Parameter*> unusedParameters;  ///< trained, but read by no step
  bool waitsAfterEachStep;
};

}  // namespace paddle
