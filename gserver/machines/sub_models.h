#pragma once

#include <string>
#include <unordered_map>
#include <vector>

namespace paddle {

class ModelConfig;
class SubModelConfig;

/// The sub-model that a builder starts in. In a plain model it is the only one.
constexpr const char* kRootModel = "root";

/// The type of the layer that marks where a recurrent group runs. It has the group's name.
constexpr const char* kGroupLayerType = "recurrent_layer_group";

/// How deep groups may be nested.
constexpr int kDeepestGroups = 8;

/// Whether it is a recurrent group, and not the root or a sub-network. A short config need not say
/// so, since only groups have links.
bool isGroup(const SubModelConfig& subModel);

/// Which sub-models the layers of a config are in. The config may be short, and must outlive this.
class LayerOwners {
 public:
  explicit LayerOwners(const ModelConfig& model);

  /// Indices into `sub_models`, outermost first: the layer's sub-network, unless that is the root,
  /// and then the groups whose steps it is in.
  std::vector<int> around(const std::string& layer) const;

  /// How many groups are around the layer.
  int depthOf(const std::string& layer) const;

  /// Whether it is what an out-link of a group makes.
  bool isGroupOutput(const std::string& layer) const { return makers_.contains(layer); }

 private:
  void add(const std::string& layer, int owner);

  const ModelConfig& model_;
  std::unordered_map<std::string, int> owners_;
  std::unordered_map<std::string, int> makers_;
};

}  // namespace paddle
