#include "gserver/machines/sub_models.h"

#include <algorithm>

#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {

bool isGroup(const SubModelConfig& subModel) {
  return subModel.is_recurrent_layer_group() || !subModel.in_links().empty() ||
         !subModel.out_links().empty() || !subModel.memories().empty() || subModel.has_generator();
}

LayerOwners::LayerOwners(const ModelConfig& model) : model_(model) {
  for (int i = 0; i < model.sub_models_size(); ++i) {
    const SubModelConfig& part = model.sub_models(i);
    if (part.name() == kRootModel) continue;
    for (const std::string& layer : part.layer_names()) add(layer, i);
    for (const LinkConfig& link : part.in_links()) add(link.link_name(), i);
    for (const MemoryConfig& memory : part.memories()) add(memory.link_name(), i);
    for (const LinkConfig& link : part.out_links()) {
      if (!link.link_name().empty()) makers_[link.link_name()] = i;
    }
  }
}

void LayerOwners::add(const std::string& layer, int owner) {
  if (layer.empty()) return;
  const int first = owners_.emplace(layer, owner).first->second;
  require(first == owner, "layer '{}' is in two sub-models, '{}' and '{}'", layer,
          model_.sub_models(first).name(), model_.sub_models(owner).name());
}

std::vector<int> LayerOwners::around(const std::string& layer) const {
  // A group's outputs lie where the group itself does.
  const auto maker = makers_.find(layer);
  auto owner =
      owners_.find(maker == makers_.end() ? layer : model_.sub_models(maker->second).name());
  std::vector<int> path;
  while (owner != owners_.end()) {
    path.push_back(owner->second);
    const SubModelConfig& part = model_.sub_models(owner->second);
    if (!isGroup(part)) break;
    require(path.size() <= kDeepestGroups,
            "the groups around layer '{}' contain each other, or are nested more than {} deep",
            layer, kDeepestGroups);
    owner = owners_.find(part.name());
  }
  std::ranges::reverse(path);
  return path;
}

int LayerOwners::depthOf(const std::string& layer) const {
  return static_cast<int>(std::ranges::count_if(
      around(layer), [&](int index) { return isGroup(model_.sub_models(index)); }));
}

}  // namespace paddle
