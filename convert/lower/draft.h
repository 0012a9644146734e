#pragma once

// What the files of this folder share. Each registers how its operators become layers.

#include <functional>
#include <set>
#include <unordered_map>

#include "convert/lower/lower.h"
#include "gserver/layers/inference.h"
#include "utils/error.h"

namespace paddle::convert {

/// Where a tensor's values are, in row-major order: in a layer's output, or else stored. Bools are
/// the floats 1 and 0.
struct Place {
  explicit operator bool() const { return stored || !layer.empty(); }
  int rank() const { return static_cast<int>(dims.size()); }
  /// The same values in another shape, which takes no layer.
  Place as(Lengths shape) const {
    Place other = *this;
    other.dims = std::move(shape);
    return other;
  }

  std::string layer;
  std::string argument;  ///< names a further output of that layer
  Value stored;          ///< a weight or a constant
  Lengths dims;          ///< one may be kFreeLength, if the batch or the data decides it
  bool holdsIds = false;
  /// One node reads it, so that node may add an activation to the layer.
  bool isUnshared = false;
};
using Places = std::vector<Place>;

/// A config in the making, from a graph that is specialised but for the batch.
class Draft {
 public:
  /// Declares the weights and adds the data layers.
  Draft(const Graph& graph, const Values& weights);

  /// Adds the layers of a block's nodes. Its inputs must be defined.
  void lower(const Block& block);
  /// Adds the outputs and the costs.
  LoweredModel finish();

  /// Empty for null.
  Place operator[](const Value& value) const;
  /// From now on the value is in that place, which takes its dims.
  void define(const Value& value, Place place);

  /// Adds a short layer, whose output is read as `dims`. It is named after the present node and
  /// then its own name or type; the layer that gives a node's one result has just the node's name.
  Place add(LayerConfig layer, Lengths dims);
  /// Appends an input, as layers on tensors read it: with dims, and perhaps from a parameter.
  void connect(LayerConfig& layer, const Place& place);

  /// The name of the parameter that holds a stored place. A layer that needs it to have certain
  /// dims gives them. Empty if the place is not stored, or an earlier layer needed other dims.
  std::string parameterOf(const Place& place, const Lengths& dims = {});
  /// The same, for running statistics.
  std::string statisticOf(const Place& place);
  /// Gives the ids of a data layer that range, unless they have one.
  void settleRange(const Place& ids, int64_t range);

  /// These two are for a place that is not stored.
  const ValueShape& shapeOf(const Place& place) const;
  LayerConfig& layerOf(const Place& place);
  /// The layers so far.
  const ModelConfig& config() const { return model_.config; }

 private:
  struct Entry {
    int index;
    ValueShape shape;
    std::map<std::string, ValueShape> moreShapes;
  };

  /// Makes wishes unique.
  class Names {
   public:
    std::string claim(const std::string& wish);
    void release(const std::string& name) { taken_.erase(name); }

   private:
    std::set<std::string> taken_;
    std::unordered_map<std::string, int> suffixes_;
  };

  void lower(const Node& node);
  void nameAfterNode(Place& result);
  Place addNamed(LayerConfig layer, Lengths dims);
  void addInput(const Value& input);
  void addOutput(const std::string& name, const Value& value);
  void addCost(Place loss, double weight);
  ParameterConfig& declare(const Value& stored, const std::string& wish);
  ParameterConfig& declarationOf(const Value& stored);

  const Graph& graph_;
  LoweredModel model_;
  std::string stem_;  // of the names of the present node's layers
  Names layerNames_, parameterNames_;
  std::unordered_map<std::string, Entry> layers_;
  std::unordered_map<Value, Place> places_;
  std::unordered_map<Value, int> readerCounts_;
  std::unordered_map<Value, int> parameters_;  // indices into the config's
};

/// The driver gives each result the dims of the node's output.
bool registerOperator(const std::string& op, std::function<Place(Draft&, const Node&)> lower);
bool registerOperatorOfMany(const std::string& op,
                            std::function<Places(Draft&, const Node&)> lower);

}  // namespace paddle::convert
