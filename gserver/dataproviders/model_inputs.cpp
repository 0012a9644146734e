#include "gserver/dataproviders/model_inputs.h"

#include <algorithm>
#include <map>

#include "gserver/machines/sub_models.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

std::vector<DataLayer> inputsAmong(const Names& layerNames, const Names& inputNames,
                                   const std::map<std::string, DataLayer>& dataLayers) {
  std::vector<DataLayer> inputs;
  for (const std::string& name : inputNames.empty() ? layerNames : inputNames) {
    const auto found = dataLayers.find(name);
    if (found != dataLayers.end()) {
      inputs.push_back(found->second);
    } else {
      require(inputNames.empty(), "input '{}' is not a data layer", name);
    }
  }
  return inputs;
}

}  // namespace

std::vector<std::vector<DataLayer>> inputsByNetwork(const ModelConfig& model) {
  const LayerOwners owners(model);
  Names declared;
  std::map<std::string, DataLayer> dataLayers;
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() != "data" || owners.isGroupOutput(layer.name())) continue;
    *declared.Add() = layer.name();
    dataLayers.emplace(layer.name(),
                       DataLayer{layer.name(), int64_t(layer.size()), int64_t(layer.height()),
                                 int64_t(layer.width()), layer.holds_keys()});
  }

  std::vector<std::vector<DataLayer>> networks;
  for (const SubModelConfig& part : model.sub_models()) {
    if (part.name() == kRootModel || isGroup(part)) continue;
    networks.push_back(inputsAmong(part.layer_names(), part.input_layer_names(), dataLayers));
  }
  if (networks.empty())
    networks.push_back(inputsAmong(declared, model.input_layer_names(), dataLayers));
  return networks;
}

void giveShapes(const std::vector<DataLayer>& shapes, ModelConfig& model) {
  for (LayerConfig& layer : *model.mutable_layers()) {
    if (layer.type() != "data" || layer.size() != 0) continue;
    const auto shape = std::ranges::find(shapes, layer.name(), &DataLayer::name);
    if (shape == shapes.end() || shape->size == 0) continue;
    layer.set_size(shape->size);
    if (shape->height != 0) layer.set_height(shape->height);
    if (shape->width != 0) layer.set_width(shape->width);
  }
}

}  // namespace paddle
