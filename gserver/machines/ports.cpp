#include "gserver/machines/ports.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "gserver/layers/tensor/shapes.h"
#include "proto/model_config.pb.h"
#include "utils/error.h"

namespace paddle {

const std::string& portName(const LayerConfig& layer) {
  return layer.port().has_name() ? layer.port().name() : layer.name();
}

std::string layerOfOutput(const ModelConfig& model, const std::string& name) {
  for (const LayerConfig& layer : model.layers()) {
    if (layer.has_port() && layer.type() != "data" && portName(layer) == name) return layer.name();
  }
  return name;
}

std::string describePort(const LayerConfig& layer) {
  std::vector<std::string> dims;
  for (const int64_t length : layer.port().dims()) {
    dims.push_back(length == kFreeLength ? "?" : std::to_string(length));
  }
  std::string type = PortConfig::Type_Name(layer.port().type());
  for (char& letter : type) letter = char(std::tolower(letter));
  return fmt::format("{}: {} [{}]", portName(layer), type, fmt::join(dims, ", "));
}

void checkPort(const LayerConfig& layer) {
  Lengths dims(layer.port().dims().begin(), layer.port().dims().end());
  require(dims.size() <= Shape::kMostAxes, "its port has {} axes; the limit is {}", dims.size(),
          Shape::kMostAxes);
  const size_t freeAxes = std::erase(dims, kFreeLength);
  require(freeAxes <= 1 && std::ranges::none_of(dims, [](int64_t length) { return length < 0; }),
          "its port is {}; expected lengths of 0 or more, and at most one -1", describePort(layer));
  const int64_t count = productOf(dims);
  const auto size = static_cast<int64_t>(layer.size());
  // Ids are one to a row, and only the batch tells how many rows an output has.
  if (layer.port().type() == PortConfig::INT64 || layer.type() != "data" || size == 0) return;
  require(count % size == 0 || (freeAxes == 1 && size % count == 0),
          "its port is {}, which does not make rows of {}", describePort(layer), size);
}

void checkPortNames(const ModelConfig& model) {
  std::set<std::pair<bool, std::string>> taken;
  for (const LayerConfig& layer : model.layers()) {
    const bool isInput = layer.type() == "data";
    if (!layer.has_port() && !isInput) continue;
    require(taken.emplace(isInput, portName(layer)).second,
            "two {} have the port name '{}'; expected one", isInput ? "inputs" : "outputs",
            portName(layer));
  }
}

std::vector<std::string> outputPorts(const ModelConfig& model) {
  const auto& outputs = model.output_layer_names();
  std::vector<std::string> names;
  for (const LayerConfig& layer : model.layers()) {
    if (!layer.has_port()) continue;
    if (layer.type() != "data" || std::ranges::count(outputs, layer.name()) > 0) {
      names.push_back(layer.name());
    }
  }
  std::ranges::stable_sort(
      names, {}, [&](const std::string& name) { return std::ranges::find(outputs, name); });
  return names;
}

}  // namespace paddle
