#pragma once

#include <string>
#include <vector>

#include "gserver/machines/graph.h"
#include "gserver/machines/profile.h"

namespace paddle {

/// A finished graph, with all that can be worked out before a batch: which steps need gradients,
/// when each value dies, and when each parameter's gradient is complete.
struct Plan {
  struct Step {
    Graph::Node node;
    std::string label;  ///< for stack traces, in the config's terms
    LayerTimers* timers = nullptr;
    Layouts layouts;
    bool needsBackward = false;
    /// For each operand: no later step reads it, and it is not kept.
    std::vector<bool> isLastRead;
    /// The trained parameters that no earlier step uses.
    std::vector<Parameter*> firstUses;
  };

  Plan(Graph graph, const ModelConfig& model, Profile& profile);

  std::vector<Graph::Value> values;
  std::vector<bool> needsGradient;  ///< for each value
  std::vector<Step> steps;
  std::vector<ValueId> inputs;
  std::map<std::string, ValueId> kept;
  std::vector<Parameter*> unusedParameters;  ///< trained, but read by no step
};

}  // namespace paddle
