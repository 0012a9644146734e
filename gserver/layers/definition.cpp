#include "gserver/layers/definition.h"

#include <algorithm>

#include "gserver/layers/core/key_lookup.h"
#include "gserver/layers/finishing.h"

namespace paddle {
namespace {

Registry<LayerType>& registry() {
  static Registry<LayerType> types("layer type");
  return types;
}

void checkInputCount(const LayerType& type, int count) {
  if (count >= type.fewestInputs && count <= type.mostInputs) return;
  std::string expected = std::to_string(type.fewestInputs);
  if (type.mostInputs == kAnyNumber) {
    expected += " or more";
  } else if (type.mostInputs > type.fewestInputs) {
    expected += fmt::format(" to {}", type.mostInputs);
  }
  fail("it has {} input{}; expected {}", count, count == 1 ? "" : "s", expected);
}

/// Writes the output's shape into the config, which may already give a size but not another one.
void declareOutput(const LayerType& type, const ValueShape& output, LayerConfig& config) {
  require(output.size <= kWidestRow, "its size is {}; the limit is {}", output.size, kWidestRow);
  require(config.size() == 0 || config.size() == output.size,
          "its size is given as {}, but its inputs make it {}", config.size(), output.size);
  if (output.size > 0) config.set_size(output.size);
  // A type that lists `height` among its fields gives it a meaning of its own.
  if (output.height == 0 || std::ranges::count(type.fields, "height") > 0) return;
  config.set_height(output.height);
  config.set_width(output.width);
  if (output.depth > 0) config.set_depth(output.depth);
}

}  // namespace

const Registry<LayerType>& layerTypes() { return registry(); }

bool registerLayer(const LayerType& type) {
  for (const std::string& alias : type.aliases) registry().add(alias, type);
  return registry().add(type.name, type);
}

bool isCost(const LayerConfig& layer) {
  return layerTypes().get(layer.type()).role == LayerType::Role::Cost;
}

Inference infer(const LayerConfig& config, std::vector<ValueShape> inputs) {
  const LayerType& type = layerTypes().get(config.type());
  Inference layer{.config = config, .inputs = std::move(inputs)};
  checkInputCount(type, layer.inputCount());
  layer.config.set_type(type.name);
  layer.weights.resize(layer.inputs.size());
  layer.accepts.resize(layer.inputs.size());
  for (int i = 0; i < layer.inputCount(); ++i) {
    require(layer.inputs[i].kind != ValueShape::Kind::None, "input '{}' has no output to read",
            layer.inputName(i));
    require(!holdsKeys(layer.inputs[i]) || type.name == "embedding" ||
                config.inputs(i).proj_conf().type() == "table",
            "input '{}' holds keys, which only an embedding or a table projection can read",
            layer.inputName(i));
  }
  if (!layer.inputs.empty()) layer.output.sequenceLevels = layer.inputs.front().sequenceLevels;
  type.infer(layer);

  declareOutput(type, layer.output, layer.config);
  if (!layer.bias) layer.bias = ParameterSpec::matrix(1, layer.output.size, {{0, 0}});
  if (type.hasActivation) checkFinishingSteps(layer.config, layer.output);
  return layer;
}

}  // namespace paddle
