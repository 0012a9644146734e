#include "gserver/machines/shorthands.h"

#include <algorithm>
#include <set>

#include "gserver/layers/definition.h"
#include "gserver/machines/layer_names.h"
#include "utils/logging.h"

namespace paddle {
namespace {

void expandInputs(LayerConfig& layer, const LayerType& type, const std::string& previous) {
  require(layer.input().empty() || layer.inputs().empty(),
          "it has both `input` and `inputs`; expected one of the two");
  for (const std::string& name : layer.input()) layer.add_inputs()->set_input_layer_name(name);
  if (layer.inputs().empty() && type.fewestInputs > 0) layer.add_inputs();
  for (LayerInputConfig& input : *layer.mutable_inputs()) {
    if (input.has_input_layer_name()) continue;
    require(!previous.empty(), "it names no input, and no layer comes before it");
    input.set_input_layer_name(previous);
  }
}

/// A complete layer has a bias only if it names one; it is known by naming all of its parameters.
void nameBias(LayerConfig& layer, const LayerType& type) {
  const bool isComplete = std::ranges::any_of(layer.inputs(), [](const LayerInputConfig& input) {
    return input.has_input_parameter_name();
  });
  const bool isAskedFor = layer.has_bias_attr() || !layer.bias_parameter_name().empty();
  require(layer.bias() || !layer.has_bias() || !isAskedFor,
          "it has `bias: false`, but also describes a bias");
  const bool hasBias = layer.has_bias()
                           ? layer.bias()
                           : isAskedFor || (type.bias == LayerType::Bias::ByDefault && !isComplete);
  if (!hasBias) return layer.clear_bias_parameter_name();
  require(type.bias != LayerType::Bias::Never, "it is given a bias; this type cannot have one");
  if (!layer.bias_parameter_name().empty()) return;
  layer.set_bias_parameter_name(layer.bias_attr().has_name() ? layer.bias_attr().name()
                                                             : "_" + layer.name() + ".wbias");
}

void warnOfFields(const google::protobuf::Message& message, const std::set<std::string>& read,
                  const LayerConfig& layer) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const auto* field : fields) {
    if (read.contains(field->name())) continue;
    warnOnce(
        fmt::format("{}: {} has no effect on this type of layer", describe(layer), field->name()));
  }
}

}  // namespace

void expandShorthands(LayerConfig& layer, const LayerType& type, const std::string& previous) {
  expandInputs(layer, type, previous);
  nameBias(layer, type);
  for (LayerInputConfig& input : *layer.mutable_inputs()) {
    if (layer.has_conv() && !input.has_conv_conf()) *input.mutable_conv_conf() = layer.conv();
    if (layer.has_pool() && !input.has_pool_conf()) *input.mutable_pool_conf() = layer.pool();
    if (layer.has_param_attr() && !input.has_param_attr()) {
      *input.mutable_param_attr() = layer.param_attr();
    }
  }
  // The original's default is a bias for each pixel, which nobody who writes a short layer expects.
  if (layer.has_conv() && type.bias != LayerType::Bias::Never && !layer.has_shared_biases()) {
    layer.set_shared_biases(true);
  }
  layer.clear_input();
  layer.clear_bias();
  layer.clear_param_attr();
  layer.clear_conv();
  layer.clear_pool();
}

void warnOfUnreadFields(const LayerConfig& layer, const LayerType& type) {
  std::set<std::string> read = {"name",
                                "type",
                                "size",
                                "height",
                                "width",
                                "depth",
                                "device",
                                "port",
                                "inputs",
                                "bias_attr",
                                "bias_parameter_name",
                                "input_layer_name",
                                "input_layer_argument",
                                "input_parameter_name",
                                "param_attr"};
  read.insert(type.fields.begin(), type.fields.end());
  if (type.hasActivation || layer.active_type().empty() || layer.active_type() == "linear") {
    read.insert("active_type");
  }
  if (type.hasActivation) read.insert({"drop_rate", "error_clipping_threshold"});
  warnOfFields(layer, read, layer);
  for (const LayerInputConfig& input : layer.inputs()) warnOfFields(input, read, layer);
}

}  // namespace paddle
