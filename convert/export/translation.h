#pragma once

#include "convert/export/site.h"
#include "convert/source.h"

namespace paddle::convert::exporting {

/// Puts the layers of a network into a graph. It goes on past those that it cannot, to list them
/// all.
class Translation {
 public:
  Translation(const ModelConfig& network, const ParameterList& parameters, OnnxGraph& graph);

  /// Gives a data layer its value.
  void define(const std::string& layer, Output output) { outputs_[layer] = std::move(output); }
  void refuse(const LayerConfig& layer, const std::string& what);
  /// Once the inputs are defined. An Error names all that cannot be exported.
  void run();

  const LayerConfig& layer(const std::string& name) const { return *layers_.at(name); }
  const Output& outputOf(const std::string& layer) const;

 private:
  void add(const LayerConfig& layer);
  void addLayer(const LayerConfig& layer);
  std::vector<Output> inputsOf(const LayerConfig& layer) const;
  bool readsMissing(const LayerConfig& layer) const;
  void leaveOut(const LayerConfig& layer);

  void addGroup(const SubModelConfig& group);
  void leaveOutGroup(const SubModelConfig& group);
  Output bootOf(const MemoryConfig& memory, const Steps& clock);

  const ModelConfig& network_;
  OnnxGraph& graph_;
  Parameters parameters_;
  std::map<std::string, const LayerConfig*> layers_;
  std::map<std::string, const SubModelConfig*> groups_;
  std::map<std::string, Output> outputs_;
  std::map<std::pair<std::string, std::string>, Output> moreOutputs_;
  Unsupported unsupported_;
};

}  // namespace paddle::convert::exporting
