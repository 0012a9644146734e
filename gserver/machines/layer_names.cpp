#include "gserver/machines/layer_names.h"

#include <algorithm>

#include "proto/model_config.pb.h"
#include "utils/error.h"
#include "utils/suggest.h"

namespace paddle {

std::string describe(const LayerConfig& layer) {
  return fmt::format("layer '{}' ({})", layer.name(), layer.type());
}

const LayerConfig& findLayer(const ModelConfig& model, const std::string& name) {
  const auto found = std::ranges::find(model.layers(), name, &LayerConfig::name);
  if (found == model.layers().end()) failOnUnknownLayer(name, model);
  return *found;
}

bool hasLayer(const ModelConfig& model, const std::string& name) {
  return std::ranges::count(model.layers(), name, &LayerConfig::name) > 0;
}

void failOnUnknownLayer(const std::string& name, const ModelConfig& model) {
  std::vector<std::string> known;
  for (const LayerConfig& layer : model.layers()) known.push_back(layer.name());
  throw Error(unknownName("layer", name, known));
}

void failOnUnfedLayer(const LayerConfig& layer) {
  require(layer.type() != "agent", "the agent layer '{}' is read, but is connected to no network",
          layer.name());
  require(layer.type() != "recurrent_layer_group", "{} has no output; read the layers it returns",
          describe(layer));
  require(layer.type() == "data",
          "{} is read, but the search does its work, after the step; read a memory of the chosen "
          "token, or use a beam_size of 1",
          describe(layer));
  fail(
      "the data layer '{}' is read, but no data feeds it; list it in inputs() (in a text config, "
      "input_layer_names)",
      layer.name());
}

}  // namespace paddle
