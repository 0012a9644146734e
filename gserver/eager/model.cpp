#include "gserver/eager/model.h"

#include <google/protobuf/text_format.h>

#include "gserver/eager/prepared.h"
#include "gserver/eager/runtime.h"
#include "gserver/machines/layer_names.h"
#include "gserver/machines/model_builder.h"
#include "gserver/machines/prune_model.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "utils/atomic_write.h"
#include "utils/files.h"
#include "utils/logging.h"

namespace paddle::eager {
namespace {

/// The model's own list, or those of its sub-networks one after another.
template <class List>
std::vector<std::string> allOf(const ModelConfig& model, const List& listOf) {
  std::vector<std::string> names;
  for (const SubModelConfig& part : model.sub_models()) {
    names.insert(names.end(), listOf(part).begin(), listOf(part).end());
  }
  return names;
}

void orderInputsAs(const ModelConfig& whole, ModelConfig& part) {
  const std::vector<std::string> order = allOf(
      whole, [](const SubModelConfig& one) -> auto& { return one.input_layer_names(); });
  std::vector<std::string> names(part.input_layer_names().begin(), part.input_layer_names().end());
  std::ranges::stable_sort(names, {},
                           [&](const std::string& name) { return std::ranges::find(order, name); });
  part.mutable_input_layer_names()->Assign(names.begin(), names.end());
}

}  // namespace

Model::Model(TrainerConfig config) {
  *config.mutable_model_config() = completeModel(config.model_config());
  config_ = std::make_shared<const TrainerConfig>(std::move(config));
  const Random random = nextRandom();
  for (const ParameterConfig& described : config_->model_config().parameters()) {
    Parameter& parameter = *placeholders_.emplace_back(placeholderFor(described));
    if (described.has_growth()) {
      warnOnce(fmt::format("parameter '{}' is a table that grows, which eager mode does not train",
                           described.name()));
      parameter.makeGrowingTable(cpu());
    } else {
      const Tensor value = Tensor::empty(cpu(), parameter.shape());
      auto weight = std::make_shared<Weight>(value, described);
      parameter.setValueStorage(Tensor::borrow(weight->value().address(), value.shape()));
      weights_.emplace_back(described.name(), std::move(weight));
    }
    parameter.randomize(random);
  }
}

std::vector<Tensor> Model::values() const {
  std::vector<Tensor> all;
  all.reserve(weights_.size());
  for (const auto& [name, weight] : weights_) all.push_back(weight->value());
  return all;
}

void Model::show(const std::vector<Tensor>& values) const {
  auto value = values.begin();
  for (const auto& parameter : placeholders_) {
    if (parameter->growingTable() != nullptr) continue;
    parameter->setValueStorage(Tensor::borrow(value->address(), value->shape()));
    ++value;
  }
}

std::vector<std::string> Model::load(const std::filesystem::path& path) {
  std::vector<Tensor> loaded = values();
  for (Tensor& value : loaded) value = value.clone();
  show(loaded);
  std::vector<std::string> absent;
  for (const auto& parameter : StoredModel::open(path)->load(placeholders_)) {
    absent.push_back(parameter->name());
  }
  for (size_t i = 0; i < loaded.size(); ++i) weights_[i].second->data.value = loaded[i];
  return absent;
}

TrainerConfig Model::configWith(const TrainerConfig& settings) const {
  TrainerConfig config = *config_;
  config.MergeFrom(settings);
  return config;
}

void Model::save(const std::filesystem::path& path, const TrainerConfig& settings) const {
  show(values());
  saveModelFile(path, configWith(settings), placeholders_);
}

void Model::saveConfig(const std::filesystem::path& path, const TrainerConfig& settings) const {
  TrainerConfig config = configWith(settings);
  config.clear_imported_graph();
  std::string text;
  google::protobuf::TextFormat::PrintToString(config, &text);
  writeAtomically(path, [&](const std::filesystem::path& staging) { writeFile(staging, text); });
}

std::pair<Operation, std::vector<std::string>> Model::operation(
    std::vector<std::string> outputs) const {
  ModelConfig whole = config_->model_config();
  if (outputs.empty()) {
    outputs = allOf(
        whole, [](const SubModelConfig& one) -> auto& { return one.output_layer_names(); });
  }
  std::vector<std::string> layers;
  for (std::string& output : outputs) {
    const std::string layer = findLayer(whole, layerOfOutput(whole, output)).name();
    layers.push_back(exposeLayer(whole, layer));
    if (output == layer) output = layers.back();
  }
  ModelConfig part = pruneModel(completeModel(whole), layers);
  orderInputsAs(whole, part);
  part = completeModel(part);

  std::set<std::string> needed;
  for (const ParameterConfig& parameter : part.parameters()) needed.insert(parameter.name());
  ParameterList parameters;
  std::vector<std::string> names;
  for (const auto& parameter : placeholders_) {
    if (!needed.contains(parameter->name())) continue;
    parameters.push_back(parameter);
    if (parameter->growingTable() == nullptr) names.push_back(parameter->name());
  }
  return {Operation(part, std::move(parameters), std::move(outputs)), std::move(names)};
}

}  // namespace paddle::eager
