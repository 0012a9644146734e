#include "gserver/machines/prune_model.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "gserver/machines/sub_models.h"
#include "proto/model_config.pb.h"

namespace paddle {
namespace {

using Needs = std::unordered_map<std::string, std::vector<std::string>>;
using NameSet = std::unordered_set<std::string>;

void addNeeds(const SubModelConfig& group, Needs& needs) {
  for (const std::string& layer : group.layer_names()) needs[layer].push_back(group.name());
  for (const auto* links : {&group.in_links(), &group.out_links()}) {
    for (const LinkConfig& link : *links) needs[link.link_name()].push_back(link.layer_name());
  }
  for (const MemoryConfig& memory : group.memories()) {
    needs[memory.link_name()] = {group.name(), memory.layer_name(), memory.boot_layer_name()};
  }
  // These tell the group how many samples and steps there are.
  std::vector<std::string>& own = needs[group.name()];
  if (!group.has_generator()) return own.push_back(group.in_links(0).link_name());
  own.push_back(group.generator().eos_layer_name());
  own.push_back(group.out_links(0).link_name());
  for (const MemoryConfig& memory : group.memories()) own.push_back(memory.link_name());
}

NameSet neededFor(const ModelConfig& model, std::vector<std::string> waiting) {
  Needs needs;
  for (const LayerConfig& layer : model.layers()) {
    for (const auto& input : layer.inputs())
      needs[layer.name()].push_back(input.input_layer_name());
  }
  for (const SubModelConfig& part : model.sub_models()) {
    if (isGroup(part)) addNeeds(part, needs);
  }
  NameSet needed;
  while (!waiting.empty()) {
    const std::string name = std::move(waiting.back());
    waiting.pop_back();
    if (needed.insert(name).second) std::ranges::copy(needs[name], std::back_inserter(waiting));
  }
  return needed;
}

template <class Entries, class Name>
void keepOnly(const NameSet& names, Entries* entries, Name nameOf) {
  const auto isUnwanted = [&](const auto& one) {
    return !names.contains(std::invoke(nameOf, one));
  };
  entries->erase(std::remove_if(entries->begin(), entries->end(), isUnwanted), entries->end());
}

NameSet parametersOf(const ModelConfig& model) {
  NameSet names;
  for (const LayerConfig& layer : model.layers()) {
    names.insert(layer.bias_parameter_name());
    for (const auto& input : layer.inputs()) names.insert(input.input_parameter_name());
  }
  for (const SubModelConfig& group : model.sub_models()) {
    for (const auto& memory : group.memories()) names.insert(memory.boot_bias_parameter_name());
  }
  return names;
}

}  // namespace

ModelConfig pruneModel(const ModelConfig& model, const std::vector<std::string>& outputs) {
  const NameSet needed = neededFor(model, outputs);
  ModelConfig pruned;
  if (model.type() != "multi_nn") pruned.set_type(model.type());
  for (const SubModelConfig& part : model.sub_models()) {
    if (!isGroup(part) || !needed.contains(part.name())) continue;
    SubModelConfig& group = *pruned.add_sub_models() = part;
    keepOnly(needed, group.mutable_layer_names(), std::identity());
    keepOnly(needed, group.mutable_in_links(), &LinkConfig::link_name);
    keepOnly(needed, group.mutable_out_links(), &LinkConfig::link_name);
    keepOnly(needed, group.mutable_memories(), &MemoryConfig::link_name);
    group.clear_evaluator_names();
  }
  const LayerOwners owners(model);
  for (const LayerConfig& layer : model.layers()) {
    if (!needed.contains(layer.name())) continue;
    *pruned.add_layers() = layer;
    if (layer.type() == "data" && !owners.isGroupOutput(layer.name())) {
      pruned.add_input_layer_names(layer.name());
    }
  }
  *pruned.mutable_parameters() = model.parameters();
  keepOnly(parametersOf(pruned), pruned.mutable_parameters(), &ParameterConfig::name);
  pruned.mutable_output_layer_names()->Assign(outputs.begin(), outputs.end());
  return pruned;
}

std::string exposeLayer(ModelConfig& model, std::string layer) {
  const std::vector<int> around = LayerOwners(model).around(layer);
  for (const int index : std::views::reverse(around)) {
    SubModelConfig& group = *model.mutable_sub_models(index);
    if (!isGroup(group)) break;
    const auto known = std::ranges::find(group.out_links(), layer, &LinkConfig::layer_name);
    if (known != group.out_links().end()) {
      layer = known->link_name();
      continue;
    }
    LinkConfig& link = *group.add_out_links();
    link.set_layer_name(layer);
    link.set_link_name(layer += "@steps");
  }
  return layer;
}

}  // namespace paddle
