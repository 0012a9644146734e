#include "gserver/machines/model_draft.h"

#include <algorithm>
#include <set>

#include "gserver/machines/layer_names.h"
#include "gserver/machines/sub_models.h"
#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

constexpr int kMostLayers = 100'000;
constexpr int kMostSubModels = 1'000;

/// Without the suffix that a Python config gives the layers of a sub-model.
std::string_view shortName(std::string_view name) { return name.substr(0, name.find('@')); }

}  // namespace

const ModelDraft::Entry* ModelDraft::find(const std::string& name) const {
  const auto found = layers_.find(name);
  return found == layers_.end() ? nullptr : &found->second;
}

ModelDraft::Entry& ModelDraft::entry(const std::string& name) {
  const auto found = layers_.find(name);
  if (found == layers_.end()) failOnMissingLayer(name, current());
  return found->second;
}

ModelDraft::Entry& ModelDraft::entryIn(const SubModelConfig& reader, const std::string& name) {
  const auto found = layers_.find(name);
  if (found == layers_.end()) failOnMissingLayer(name, reader);
  if (found->second.owner != &reader) failOnForeignLayer(found->second, reader);
  return found->second;
}

void ModelDraft::failOnMissingLayer(const std::string& name, const SubModelConfig& reader) const {
  for (const LayerConfig& layer : model.layers()) {
    const Entry& namesake = layers_.at(layer.name());
    if (shortName(layer.name()) == shortName(name) && namesake.owner != &reader) {
      failOnForeignLayer(namesake, reader);
    }
  }
  failOnUnknownLayer(name, model);
}

void ModelDraft::failOnForeignLayer(const Entry& layer, const SubModelConfig& reader) const {
  const std::string& name = layer.config->name();
  if (std::ranges::find(open, layer.owner) < std::ranges::find(open, &reader)) {
    fail(
        "layer '{}' is outside the group '{}'; a step reads only its own layers, so make it an "
        "input or a static input of the group",
        name, reader.name());
  }
  if (isGroup(*layer.owner)) {
    fail("layer '{}' is inside the group '{}'; only the group's outputs can be read outside it",
         name, layer.owner->name());
  }
  fail("layer '{}' belongs to sub-model '{}', not '{}'; sub-models share only parameters", name,
       layer.owner->name(), reader.name());
}

const ValueShape& ModelDraft::shapeOf(const LayerInputConfig& input) {
  const Entry& source = entryIn(current(), input.input_layer_name());
  const std::string& argument = input.input_layer_argument();
  if (argument.empty()) return source.shape;
  if (source.moreOutputs.contains(argument)) return source.moreOutputs.at(argument);
  require(!source.moreOutputs.empty(), "{} has only one output, and none named '{}'",
          describe(*source.config), argument);
  std::vector<std::string> known;
  known.reserve(source.moreOutputs.size());
  for (const auto& [name, shape] : source.moreOutputs) known.push_back(name);
  fail("{}: {}", describe(*source.config), unknownName("output", argument, known));
}

void ModelDraft::expectRoomFor(const std::vector<std::string>& names) const {
  require(model.layers_size() + std::ssize(names) <= kMostLayers,
          "a model may have {} layers at most", kMostLayers);
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    require(!layers_.contains(name) && seen.insert(name).second,
            "an earlier layer has the same name, '{}'", name);
  }
}

ModelDraft::Entry& ModelDraft::add(LayerConfig layer, const ValueShape& shape) {
  LayerConfig& added = *model.add_layers() = std::move(layer);
  current().add_layer_names(added.name());
  return layers_[added.name()] = {.config = &added, .owner = &current(), .shape = shape};
}

SubModelConfig* ModelDraft::findSubModel(const std::string& name) {
  const auto found = subModels_.find(name);
  return found == subModels_.end() ? nullptr : found->second;
}

SubModelConfig& ModelDraft::addSubModel(const std::string& name) {
  require(!name.empty(), "a sub-model has no name");
  require(!subModels_.contains(name), "there is already a sub-model '{}'", name);
  require(model.sub_models_size() <= kMostSubModels,
          "a model may have {} sub-networks and groups at most", kMostSubModels);
  SubModelConfig& added = *model.add_sub_models();
  added.set_name(name);
  added.set_is_recurrent_layer_group(false);
  subModels_[name] = &added;
  return added;
}

}  // namespace paddle
