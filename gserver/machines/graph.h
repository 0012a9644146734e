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
    bool isFedBack = false;           ///< an input of a block that gets one of its dense outputs
    bool isPlain = false;             ///< known to be no sequence
    int layer = -1;                   ///< the config's layer that it is, where no node says so
  };

  struct Node {
    LayerPtr layer;
    std::vector<ValueId> operands;
    ValueId output = 0;  ///< the first of `layer->outputCount()` in a row
    /// The layers of the config that it does the work of, by their index.
    std::vector<int> sources;
    /// Graphs that the layer runs, such as a loop's body. A block has an input for each operand,
    /// and its first outputs make those of the node.
    std::vector<Graph> blocks;
    /// It was lifted out of a loop, where layers carry no state and no weight is updated early.
    bool isFromLoop = false;
  };

  ValueId addValue(Value value) {
    values.push_back(value);
    return static_cast<ValueId>(values.size()) - 1;
  }

  /// Appends a node, with new values for its outputs, and returns the first.
  ValueId addNode(LayerPtr layer, std::vector<ValueId> operands, std::vector<int> sources,
                  std::vector<Graph> blocks = {});

  std::vector<Value> values;
  /// Each comes after the nodes that make its operands.
  std::vector<Node> nodes;
  /// One for each input that `buildGraph` was given, or for each operand of a block's node.
  std::vector<ValueId> inputs;
  /// Of a block. Like the kept values, they outlive the forward pass, in planar order.
  std::vector<ValueId> outputs;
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

/// The name under which a graph keeps a further output of a layer.
inline std::string outputName(const std::string& layer, const std::string& argument) {
  return layer + ":" + argument;
}

/// Lowers a completed model as written, checking each layer against the kinds of its real inputs.
Graph buildGraph(const ModelConfig& model, const ParameterList& parameters,
                 const std::vector<GraphInput>& inputs, const std::set<std::string>& keptLayers);

}  // namespace paddle
