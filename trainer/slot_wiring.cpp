#include "trainer/slot_wiring.h"

#include <algorithm>
#include <map>
#include <set>

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/slot_list.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "gserver/layers/definition.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/sub_models.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr int kNoLayer = -1;

int indexOfLayer(const ModelConfig& model, const std::string& name) {
  const auto found = std::ranges::find(model.layers(), name, &LayerConfig::name);
  return found == model.layers().end() ? kNoLayer : int(found - model.layers().begin());
}

/// A misspelt type counts, so that the builder reports it, and not the size that it leaves out.
bool mayCompareWithAnswer(const LayerConfig& layer) {
  static const std::vector<std::string> kKnown = layerTypes().names();
  if (std::ranges::count(kKnown, layer.type()) == 0) return true;
  // The first inputs of these two are features, and no prediction.
  return isCost(layer) && layer.type() != "nce" && layer.type() != "hsigmoid";
}

/// An empty name is the layer before.
std::vector<std::string> inputsOf(const LayerConfig& layer) {
  std::vector<std::string> names(layer.input().begin(), layer.input().end());
  for (const LayerInputConfig& input : layer.inputs()) names.push_back(input.input_layer_name());
  if (names.empty()) names.emplace_back();
  return names;
}

void giveShape(const FittedSlot& fitted, LayerConfig& layer) {
  require(layer.type() == "data", "{} has the name of a layer of type '{}'; expected a data layer",
          describe(fitted.slot()), layer.type());
  if (fitted.slot().keys()) return layer.set_holds_keys(true);
  require(layer.size() == 0 || int64_t(layer.size()) == fitted.size(),
          "data layer '{}' has size {}, but its slot's is {}; leave the size out", layer.name(),
          layer.size(), fitted.size());
  layer.set_size(fitted.size());
  if (!fitted.has_height() || layer.has_height()) return;
  layer.set_height(fitted.height());
  layer.set_width(fitted.width());
}

void prependDataLayer(const FittedSlot& fitted, ModelConfig& model) {
  LayerConfig& layer = *model.add_layers();
  layer.set_name(fitted.slot().name());
  layer.set_type("data");
  giveShape(fitted, layer);
  auto& layers = *model.mutable_layers();
  std::rotate(layers.pointer_begin(), layers.pointer_end() - 1, layers.pointer_end());
}

/// The layer whose output `reader` knows by `name`, also through a group's out-link.
int sourceOf(const ModelConfig& model, int reader, const std::string& name) {
  if (name.empty()) return reader - 1;
  for (const SubModelConfig& group : model.sub_models()) {
    for (const LinkConfig& link : group.out_links()) {
      if (link.link_name() == name) return indexOfLayer(model, link.layer_name());
    }
  }
  return indexOfLayer(model, name);
}

/// Sizes the layers that make the prediction which `cost` reads: one, or the terms of a sum.
void sizeOutput(ModelConfig& model, int cost, int64_t size) {
  const std::set<std::string> kChooseTheirSize = {"fc", "mixed", "embedding", "tensor"};
  std::set<int> waiting = {sourceOf(model, cost, inputsOf(model.layers(cost)).front())};
  for (int at = cost - 1; at >= 0; --at) {
    LayerConfig& layer = *model.mutable_layers(at);
    if (!waiting.contains(at) || layer.size() != 0) continue;
    if (kChooseTheirSize.contains(layer.type())) layer.set_size(size);
    if (layer.type() != "addto") continue;
    for (const std::string& input : inputsOf(layer)) waiting.insert(sourceOf(model, at, input));
  }
}

void sizeOutputs(const DataConfig& data, ModelConfig& model) {
  for (int at = 0; at < model.layers_size(); ++at) {
    const LayerConfig& layer = model.layers(at);
    if (!mayCompareWithAnswer(layer)) continue;
    const std::vector<std::string> inputs = inputsOf(layer);
    const FittedSlot* answer = inputs.size() > 1 ? findFittedSlot(data, inputs[1]) : nullptr;
    if (answer && isAnswer(*answer)) sizeOutput(model, at, answer->size());
  }
}

/// Gives a chunk evaluator that leaves them out the scheme and number of types of its tags.
void describeChunks(const DataConfig& data, EvaluatorConfig& evaluator) {
  if (evaluator.type() != "chunk" || evaluator.input_layers_size() < 2) return;
  const std::vector<std::string> tags = namesOfIds(data, evaluator.input_layers(1));
  const std::optional<ChunkTags> chunks = asChunkTags(tags);
  if (!chunks) return;
  require(chunks->tags == tags,
          "the tags of slot '{}' are not in the order that a chunk evaluator needs, which is by "
          "type with O last; fit them anew, under another name and without `classes`",
          evaluator.input_layers(1));
  if (!evaluator.has_chunk_scheme()) evaluator.set_chunk_scheme(chunks->scheme);
  if (!evaluator.has_num_chunk_types()) evaluator.set_num_chunk_types(chunks->types);
}

std::set<std::string> namesReadByLayers(const ModelConfig& model) {
  std::set<std::string> names;
  for (const LayerConfig& layer : model.layers()) {
    for (const LayerInputConfig& input : layer.inputs()) names.insert(input.input_layer_name());
  }
  for (const SubModelConfig& group : model.sub_models()) {
    for (const LinkConfig& link : group.in_links()) names.insert(link.layer_name());
    for (const MemoryConfig& memory : group.memories()) names.insert(memory.boot_layer_name());
  }
  return names;
}

/// A cost's weight is its one optional input.
bool lacksWeight(const LayerConfig& cost) {
  const LayerType& type = layerTypes().get(cost.type());
  return cost.inputs_size() == type.fewestInputs && type.mostInputs == type.fewestInputs + 1;
}

void weighCosts(const FittedSlot& weight, ModelConfig& model) {
  const std::string& name = weight.slot().name();
  bool isRead = false;
  for (LayerConfig& layer : *model.mutable_layers()) {
    if (!isCost(layer)) continue;
    if (lacksWeight(layer) && LayerOwners(model).depthOf(layer.name()) == 0) {
      layer.add_inputs()->set_input_layer_name(name);
      isRead = true;
    } else {
      warnOnce(fmt::format("cost '{}' cannot be given the rows' weights", layer.name()));
    }
  }
  if (!isRead) return;
  // A layer must come before those that read it.
  if (const int at = indexOfLayer(model, name); at != kNoLayer) {
    auto& layers = *model.mutable_layers();
    std::rotate(layers.pointer_begin(), layers.pointer_begin() + at,
                layers.pointer_begin() + at + 1);
  } else {
    prependDataLayer(weight, model);
  }
}

}  // namespace

int fillFromSlots(const DataConfig& data, ModelConfig& model) {
  const int given = model.layers_size();
  std::map<std::string, LayerConfig*> byName;
  for (LayerConfig& layer : *model.mutable_layers()) byName.emplace(layer.name(), &layer);
  // Inputs end up last, so that a first layer which names no input reads one of them.
  for (const bool inputs : {true, false}) {
    for (int i = data.fitted().slot_size() - 1; i >= 0; --i) {
      const FittedSlot& fitted = data.fitted().slot(i);
      if (isInput(fitted.slot()) != inputs) continue;
      if (const auto found = byName.find(fitted.slot().name()); found != byName.end()) {
        giveShape(fitted, *found->second);
      } else if (fitted.slot().name() != kImpliedWeight) {
        prependDataLayer(fitted, model);
      }
    }
  }
  for (const LayerConfig& layer : model.layers()) {
    require(layer.type() != "data" || layer.size() > 0 || layer.holds_keys(),
            "data layer '{}' has no size, and no slot has its name", layer.name());
  }
  sizeOutputs(data, model);
  for (EvaluatorConfig& evaluator : *model.mutable_evaluators()) describeChunks(data, evaluator);
  return model.layers_size() - given;
}

void connectSlots(const DataConfig& data, ModelConfig& model) {
  std::set<std::string> read = namesReadByLayers(model);
  for (const FittedSlot& fitted : data.fitted().slot()) {
    if (fitted.slot().type() == "weight" && !read.contains(fitted.slot().name())) {
      weighCosts(fitted, model);
    }
  }
  read = namesReadByLayers(model);
  for (EvaluatorConfig& evaluator : *model.mutable_evaluators()) {
    describeChunks(data, evaluator);
    read.insert(evaluator.input_layers().begin(), evaluator.input_layers().end());
  }
  for (const FittedSlot& fitted : data.fitted().slot()) {
    const std::string& name = fitted.slot().name();
    if (read.contains(name) && std::ranges::count(model.input_layer_names(), name) == 0) {
      model.add_input_layer_names(name);
    }
  }
  model = completeModel(model);
}

}  // namespace paddle
