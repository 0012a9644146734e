#include "gserver/eager/trace_draft.h"

#include "math/tensor_math.h"
#include "proto/trainer_config.pb.h"
#include "utils/error.h"

namespace paddle::eager {
namespace {

/// A parameter's name is also that of its file, and `@` and `:` have a meaning in a layer's.
std::string claim(std::string wish, std::set<std::string>& taken) {
  std::ranges::replace_if(
      wish, [](char c) { return c == '/' || c == '@' || c == ':'; }, '_');
  std::string name = wish;
  for (size_t number = 2; !taken.insert(name).second; number += number < 100 ? 1 : taken.size()) {
    name = fmt::format("{}_{}", wish, number);
  }
  return name;
}

}  // namespace

TraceDraft::TraceDraft(const NamedVariables& names) {
  for (const auto& [name, weight] : names) givenNames_.emplace(weight.get(), name);
}

std::string TraceDraft::newLayerName(const std::string& wish) {
  std::string name = claim(wish, layerNames_);
  if (firstLayer_.empty()) firstLayer_ = name;
  return name;
}

std::string TraceDraft::givenName(const Variable& weight) const {
  const auto found = givenNames_.find(&weight);
  return found != givenNames_.end() ? found->second : weight.name;
}

const std::string& TraceDraft::parameterFor(const VariablePtr& values, const std::string& wish) {
  const auto [entry, isNew] = declared_.try_emplace(values.get());
  if (!isNew) return entry->second;
  const std::string given = givenName(*values);
  ParameterConfig config;
  if (const auto* weight = dynamic_cast<const Weight*>(values.get())) config = *weight->attributes;
  config.set_name(entry->second = claim(given.empty() ? wish : given, parameterNames_));
  require(!config.is_sparse(), "parameter '{}' is_sparse", config.name());
  config.clear_size();
  config.clear_dims();
  config.clear_is_static();
  if (!values->wantsGradient()) config.set_is_static(true);
  builder_.declareParameter(config);
  values_[config.name()] = values;
  return entry->second;
}

void TraceDraft::connect(LayerInputConfig& input, const Place& place) {
  input.set_input_layer_name(place.stored ? firstLayer_ : place.layer);
  if (!place.argument.empty()) input.set_input_layer_argument(place.argument);
  if (place.stored) input.set_input_parameter_name(parameterFor(place.stored, "constant"));
}

LayerConfig TraceDraft::tensorLayer(const std::string& type, const std::string& function,
                                    const std::vector<std::pair<Place, Lengths>>& inputs) {
  LayerConfig layer;
  layer.set_type("tensor_" + type);
  layer.set_name(function.empty() ? type : function);
  if (!function.empty()) layer.mutable_tensor()->set_function(function);
  for (const auto& [place, dims] : inputs) {
    LayerInputConfig& input = *layer.add_inputs();
    connect(input, place);
    input.mutable_dims()->Add(dims.begin(), dims.end());
    if (dims.empty()) input.add_dims(1);
  }
  return layer;
}

TraceDraft::Place TraceDraft::add(LayerConfig layer, bool learns) {
  layer.set_name(newLayerName(layer.name()));
  return {.layer = builder_.addLayer(layer).name(), .learns = learns};
}

Model TraceDraft::finish() const {
  TrainerConfig config;
  *config.mutable_model_config() = builder_.finish();
  Model model(std::move(config));
  for (const auto& [name, weight] : model.weights()) {
    weight->setValue(
        convertedTo(DType::Float32, values_.at(name)->value()).reshaped(weight->shape()));
  }
  return model;
}

}  // namespace paddle::eager
