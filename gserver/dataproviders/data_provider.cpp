#include "gserver/dataproviders/data_provider.h"

#include <algorithm>
#include <cmath>

#include "gserver/dataproviders/loader.h"
#include "gserver/dataproviders/model_inputs.h"
#include "gserver/dataproviders/multi_provider.h"
#include "gserver/dataproviders/provider_type.h"
#include "gserver/dataproviders/shared_reader.h"
#include "proto/data_config.pb.h"
#include "utils/logging.h"

namespace paddle {
namespace {

std::string typeName(const DataConfig& data) {
  if (!data.type().empty()) return data.type();
  if (data.slot_size() > 0) return "columns";
  require(data.array_size() > 0, "the data config has no `slot`, `array` or `type`");
  return "arrays";
}

bool isMulti(const DataConfig& data) { return data.type() == "multi"; }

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

void warnOfUnusedFields(DataConfig data, const std::vector<std::string>& used) {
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
    if (std::ranges::count(used, field->name()) > 0) continue;
    warnOnce(fmt::format("data setting `{}` has no effect on type '{}'", field->name(), name));
  }
}

/// The inputs that each source of `data` feeds.
std::vector<std::vector<DataLayer>> inputsBySource(const DataConfig& data,
                                                   const ModelConfig& model) {
  std::vector<std::vector<DataLayer>> inputs = inputsByNetwork(model);
  const int sources = isMulti(data) ? data.sub_data_configs_size() : 1;
  require(sources == std::ssize(inputs),
          "the model has {} network(s) and the data {} source(s); expected a source for each, as "
          "MultiData lists them",
          inputs.size(), sources);
  require(std::ranges::none_of(data.sub_data_configs(), isMulti),
          "a source of MultiData is itself of type 'multi'; expected one flat list");
  return inputs;
}

std::string sourceName(int index) { return fmt::format("source {}", index + 1); }

std::unique_ptr<Loader> makeSource(const DataConfig& data, std::vector<DataLayer> inputs,
                                   const ProviderOptions& options) {
  const ProviderType& type = providerTypes().get(typeName(data));
  warnOfUnusedFields(data, type.fields);
  std::vector<float> constants = constantsFor(data, takeConstantInputs(data, inputs));
  return makeLoader(makeSharedReader(type, data, inputs, options), std::move(constants),
                    options.random);
}

bool lacksSizes(const std::vector<DataLayer>& inputs) {
  return std::ranges::any_of(inputs,
                             [](const auto& one) { return one.size == 0 && !one.holdsKeys; });
}

void fillSourceShapes(const DataConfig& data, std::vector<DataLayer> inputs, ModelConfig& model) {
  if (!lacksSizes(inputs)) return;

  std::vector<DataLayer> constants = takeConstantInputs(data, inputs);
  for (DataLayer& layer : constants) layer.size = 1;
  giveShapes(constants, model);
  if (needsPython(data)) return;

  const ProviderType& type = providerTypes().get(typeName(data));
  if (type.fillShapes) type.fillShapes(data, inputs);
  giveShapes(inputs, model);
}

}  // namespace

Registry<ProviderType>& providerTypes() {
  static Registry<ProviderType> types("data type");
  return types;
}

std::unique_ptr<DataProvider> makeDataProvider(const DataConfig& data, const ModelConfig& model,
                                               const ProviderOptions& options) {
  require(options.batchSize >= 1, "batch_size is {}; expected at least 1", options.batchSize);
  const std::vector<std::vector<DataLayer>> inputs = inputsBySource(data, model);
  if (!isMulti(data)) return makeSource(data, inputs.front(), options);

  require(data.constant_slots().empty(),
          "MultiData has constant_slots; expected them on its sources");
  warnOfUnusedFields(data, {"sub_data_configs"});
  return makeMultiProvider(data, options, [&](int i, const auto& source, const auto& own) {
    return inContext(sourceName(i), [&] { return makeSource(source, inputs[i], own); });
  });
}

bool needsPython(const DataConfig& data) {
  if (isMulti(data)) return std::ranges::any_of(data.sub_data_configs(), needsPython);
  return data.type() == "py2" || data.type() == "py";
}

bool isMadeToShare(const DataConfig& data) {
  if (isMulti(data)) return std::ranges::all_of(data.sub_data_configs(), isMadeToShare);
  return providerTypes().get(typeName(data)).takesItsShare;
}

void fillDataShapes(const DataConfig& data, ModelConfig& model) {
  if (std::ranges::none_of(inputsByNetwork(model), lacksSizes)) return;
  const std::vector<std::vector<DataLayer>> inputs = inputsBySource(data, model);
  if (!isMulti(data)) return fillSourceShapes(data, inputs.front(), model);
  for (int i = 0; i < data.sub_data_configs_size(); ++i) {
    inContext(sourceName(i), [&] { fillSourceShapes(data.sub_data_configs(i), inputs[i], model); });
  }
}

}  // namespace paddle
