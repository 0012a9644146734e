#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "gserver/layers/lowering.h"
#include "gserver/layers/value_shape.h"
#include "parameter/parameter.h"

namespace paddle {

class ModelConfig;

/// A config as small steps over numbered values. Passes rewrite it; the config stays as it is.
struct Graph {
  struct Value {
    Parameter* parameter = nullptr;   ///< set if the value is one
    Channels layout;                  ///< left alone while it is planar
    bool isTrainedElsewhere = false;  ///< an input whose gradient another network wants
  };

  struct Node {
    LayerPtr layer;
    std::vector<ValueId> operands;
    ValueId output = 0;
    /// The layers of the config that it does the work of, by their index.
    std::vector<int> sources;
  };

  ValueId addValue(Value value) {
    values.push_back(value);
    return static_cast<ValueId>(values.size()) - 1;
  }

  std::vector<Value> values;
  /// Each comes after the nodes that make its operands.
  std::vector<Node> nodes;
  /// One for each input that `buildGraph` was given.
  std::vector<ValueId> inputs;
  /// The layers whose outputs the caller will read. These outlive the forward pass, in planar
  /// order.
  std::map<std::string, ValueId> kept;
};

/// What a batch shows of one input, and the config cannot.
struct GraphInput {
  const std::string* layer;  ///< its name, which outlives the graph
  ValueShape::Kind kind;
  int sequenceLevels;
  bool isTrainedElsewhere;

  auto operator<=>(const GraphInput&) const = default;
};

/// Lowers a completed model as written, checking each layer against the kinds of its real inputs.
Graph buildGraph(const ModelConfig& model, const ParameterList& parameters,
                 const std::vector<GraphInput>& inputs, const std::set<std::string>& keptLayers);

}  // namespace paddle
