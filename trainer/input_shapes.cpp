#include "trainer/input_shapes.h"

#include "gserver/dataproviders/model_inputs.h"
#include "parameter/state_file.h"
#include "proto/model_config.pb.h"
#include "trainer/pass_folder.h"

namespace paddle {
namespace {

std::string shapeEntry(const LayerConfig& layer, const char* field) {
  return "inputs/" + layer.name() + "/" + field;
}

}  // namespace

void saveInputShapes(const ModelConfig& model, StateWriter& state) {
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() != "data") continue;
    state.writeInteger(shapeEntry(layer, "size"), int64_t(layer.size()));
    state.writeInteger(shapeEntry(layer, "height"), int64_t(layer.height()));
    state.writeInteger(shapeEntry(layer, "width"), int64_t(layer.width()));
  }
}

void takeSavedInputShapes(const std::filesystem::path& folder, ModelConfig& model) {
  if (std::error_code absent; !std::filesystem::exists(folder / kStateFile, absent)) return;
  const StateReader state(folder / kStateFile);
  std::vector<DataLayer> shapes;
  for (const LayerConfig& layer : model.layers()) {
    if (!state.has(shapeEntry(layer, "size"))) continue;
    const auto read = [&](const char* field) {
      return state.readInteger(shapeEntry(layer, field));
    };
    shapes.push_back({layer.name(), read("size"), read("height"), read("width")});
  }
  giveShapes(shapes, model);
}

}  // namespace paddle
