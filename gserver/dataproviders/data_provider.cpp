#include "gserver/dataproviders/data_provider.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "gserver/dataproviders/loader.h"
#include "gserver/dataproviders/provider_type.h"
#include "proto/data_config.pb.h"
#include "proto/model_config.pb.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::string typeName(const DataConfig& data) {
  if (!data.type().empty()) return data.type();
  require(data.array_size() > 0, "the data config has neither an `array` nor a `type`");
  return "arrays";
}

/// The model's inputs. In a short config that names none, they are all of its data layers.
std::vector<DataLayer> inputsOf(const ModelConfig& model) {
  std::vector<DataLayer> declared;
  std::map<std::string, size_t> positions;
  for (const LayerConfig& layer : model.layers()) {
    if (layer.type() != "data") continue;
    positions.emplace(layer.name(), declared.size());
    declared.push_back(
        {layer.name(), int64_t(layer.size()), int64_t(layer.height()), int64_t(layer.width())});
  }
  if (model.input_layer_names().empty()) return declared;

  std::vector<DataLayer> inputs;
  for (const std::string& name : model.input_layer_names()) {
    require(positions.contains(name), "input '{}' is not a data layer", name);
    inputs.push_back(declared[positions[name]]);
  }
  return inputs;
}

/// Removes the last inputs, which `constant_slots` feeds, and returns them.
std::vector<DataLayer> takeConstantInputs(const DataConfig& data, std::vector<DataLayer>& inputs) {
  require(!inputs.empty(), "the network has no data layer to feed");
  require(data.constant_slots_size() < std::ssize(inputs),
          "{} constant_slots leave none of the network's {} inputs for the data",
          data.constant_slots_size(), inputs.size());
  std::vector<DataLayer> taken(inputs.end() - data.constant_slots_size(), inputs.end());
  inputs.resize(inputs.size() - taken.size());
  return taken;
}

std::vector<float> constantsFor(const DataConfig& data, const std::vector<DataLayer>& layers) {
  std::vector<float> constants(data.constant_slots().begin(), data.constant_slots().end());
  for (size_t i = 0; i < constants.size(); ++i) {
    require(layers[i].size == 1, "data layer '{}' has size {}, but constant_slots feeds it 1 value",
            layers[i].name, layers[i].size);
    require(std::isfinite(constants[i]), "constant_slots holds {}; expected a finite float32",
            data.constant_slots(int(i)));
  }
  return constants;
}

void warnOfUnusedFields(DataConfig data, const ProviderType& type) {
  const std::string name = typeName(data);
  data.clear_type();
  data.clear_for_test();
  data.clear_constant_slots();
  data.clear_async_load_data();  // every provider reads ahead
  // Dumped configs spell these out.
  if (data.data_ratio() == 1) data.clear_data_ratio();
  if (data.usage_ratio() == 1) data.clear_usage_ratio();
  if (data.is_main_data()) data.clear_is_main_data();

  std::vector<const google::protobuf::FieldDescriptor*> fields;
  DataConfig::GetReflection()->ListFields(data, &fields);
  for (const auto* field : fields) {
    if (std::ranges::count(type.fields, field->name()) > 0) continue;
    warnOnce(fmt::format("data setting `{}` has no effect on type '{}'", field->name(), name));
  }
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

}  // namespace

Registry<ProviderType>& providerTypes() {
  static Registry<ProviderType> types("data type");
  return types;
}

std::unique_ptr<DataProvider> makeDataProvider(const DataConfig& data, const ModelConfig& model,
                                               const ProviderOptions& options) {
  require(options.batchSize >= 1, "batch_size is {}; expected at least 1", options.batchSize);
  const ProviderType& type = providerTypes().get(typeName(data));
  warnOfUnusedFields(data, type);
  std::vector<DataLayer> inputs = inputsOf(model);
  std::vector<float> constants = constantsFor(data, takeConstantInputs(data, inputs));
  return makeLoader(type.make(data, inputs, options), std::move(constants), options.random);
}

bool needsPython(const DataConfig& data) { return data.type() == "py2"; }

void fillDataShapes(const DataConfig& data, ModelConfig& model) {
  std::vector<DataLayer> inputs = inputsOf(model);
  if (std::ranges::count(inputs, 0, &DataLayer::size) == 0) return;

  std::vector<DataLayer> constants = takeConstantInputs(data, inputs);
  for (DataLayer& layer : constants) layer.size = 1;
  giveShapes(constants, model);
  if (needsPython(data)) return;

  const ProviderType& type = providerTypes().get(typeName(data));
  if (type.fillShapes) type.fillShapes(data, inputs);
  giveShapes(inputs, model);
}

}  // namespace paddle
