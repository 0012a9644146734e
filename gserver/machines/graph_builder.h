#pragma once

#include <unordered_map>

#include "gserver/machines/graph.h"

namespace paddle {

class LayerConfig;
class SubModelConfig;
struct Inference;

/// A completed model by name, for the builders of its graph and of its groups' steps.
struct ModelIndex {
  ModelIndex(const ModelConfig& config, const ParameterList& parameterList,
             const std::set<std::string>& keptLayers);

  const LayerConfig& layer(const std::string& name) const;

  const ModelConfig& config;
  const std::set<std::string>& keptLayers;
  std::unordered_map<std::string, int> positions;
  std::unordered_map<std::string, Parameter*> parameters;
  std::unordered_map<std::string, const SubModelConfig*> groups;
};

/// Lowers the layers of a network, or of one group's step, to a graph.
class GraphBuilder final : public Lowering {
 public:
  struct Output {
    ValueId value;
    ValueShape shape;
  };

  explicit GraphBuilder(const ModelIndex& model) : model_(model) {}

  const ModelIndex& model() const { return model_; }
  Graph& graph() { return graph_; }

  /// Does nothing for a layer that is already defined, as the agents around a group are.
  void lower(const std::string& layer);

  void define(const std::string& layer, const Output& output);
  /// As `define`, for a value that the caller will read.
  void keep(const std::string& name, const Output& output);
  const Output& outputOf(const std::string& layer) const;
  /// The kept layers that this graph knows, with their further outputs.
  const std::vector<std::string>& keptNames() const { return keptNames_; }

  /// The parameter's value in this graph, which is made on first use.
  ValueId valueOf(Parameter& parameter);

  ValueId input(int index) override { return inputs_[index]; }
  ValueId weight(int index) override;
  std::optional<ValueId> bias() override;
  const Parameter& parameter(int index) override;
  void nameOutput(const std::string& argument, ValueId value) override;
  ValueId add(LayerPtr step, std::vector<ValueId> operands) override;

 private:
  const LayerConfig& layer() const;
  const Output& outputFor(int input) const;
  void lowerLayer();
  ValueId adapted(const Inference& inferred, int input);

  const ModelIndex& model_;
  Graph graph_;
  int current_ = 0;
  std::vector<ValueId> inputs_;                  // of the current layer
  std::map<std::string, ValueId> namedOutputs_;  // likewise
  std::unordered_map<const Parameter*, ValueId> parameters_;
  std::unordered_map<std::string, Output> outputs_;
  std::vector<std::string> keptNames_;
};

/// Adds the nodes that run a recurrent group, and defines the layers that it returns.
void lowerGroup(const SubModelConfig& group, GraphBuilder& outer);

}  // namespace paddle
