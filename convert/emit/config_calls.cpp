#include "convert/emit/config_calls.h"

#include <fmt/format.h>

#include <array>
#include <optional>

#include "convert/emit/config_fields.h"
#include "convert/emit/layer_code.h"
#include "gserver/layers/value_shape.h"
#include "proto/model_config.pb.h"

namespace paddle::convert {
namespace {

using namespace eager_code;
using namespace config_code;

constexpr std::string_view kTensorPrefix = "tensor_";

std::string activationOf(const std::string& name) {
  static const Fields kIrregular = {
      {"", "Linear"}, {"exponential", "Exp"}, {"softsign", "SoftSign"}};
  if (kIrregular.contains(name)) return kIrregular.at(name) + "Activation()";
  std::string words;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] != '_')
      words += i == 0 || name[i - 1] == '_' ? char(std::toupper(name[i])) : name[i];
  }
  return words + "Activation()";
}

/// A function of the language. It serves a layer only if it has an argument for every field.
struct Helper {
  std::string type;
  std::string function;
  /// The paths of fields, each with "keyword=" in front unless it is positional.
  Arguments arguments;
  const char* usualActivation = nullptr;  ///< null if it takes none
  bool isBiased = false;
};

const std::vector<Helper>& helpers() {
  static const Arguments kWindows = {"conv.filter_size",
                                     "num_filters",
                                     "stride=conv.stride",
                                     "padding=conv.padding",
                                     "dilation=conv.dilation",
                                     "filter_size_y=conv.filter_size_y",
                                     "stride_y=conv.stride_y",
                                     "padding_y=conv.padding_y",
                                     "dilation_y=conv.dilation_y",
                                     "groups=conv.groups",
                                     "trans=trans"};
  static const Arguments kAdaptive = {"output_size", "pool.pool_type"};
  static const Arguments kNorm = {"num_channels=image_conf.channels",
                                  "epsilon=epsilon",
                                  "moving_average_fraction=moving_average_fraction",
                                  "use_global_stats=use_global_stats",
                                  "mean_var_names=mean_var_names",
                                  "batch_norm_type=batch_norm_type"};
  static const std::vector<Helper> kAll = {
      {"data", "data_layer", {"size", "depth=depth", "height=height", "width=width"}},
      {"fc", "fc_layer", {"size"}, "tanh", true},
      {"addto", "addto_layer", {}, ""},
      {"concat", "concat_layer", {}, ""},
      {"exconv", "img_conv_layer", kWindows, "relu", true},
      {"exconvt", "img_conv_layer", kWindows, "relu", true},
      {"pool", "adaptive_pool_layer", kAdaptive},
      {"pool3d", "adaptive_pool_layer", kAdaptive},
      {"pool",
       "img_pool_layer",
       {"pool.size_x", "pool_type=pool.pool_type", "stride=pool.stride", "padding=pool.padding",
        "pool_size_y=pool.size_y", "stride_y=pool.stride_y", "padding_y=pool.padding_y",
        "ceil_mode=pool.ceil_mode", "exclude_mode=pool.exclude_mode"}},
      {"batch_norm", "batch_norm_layer", kNorm, "relu", true},
      {"frozen_batch_norm", "batch_norm_layer", kNorm, "relu", true},
      {"layer_norm", "layer_norm_layer", {"epsilon=epsilon"}, "", true},
      {"norm",
       "img_cmrnorm_layer",
       {"norm_conf.size", "scale=norm_conf.scale", "power=norm_conf.pow"}},
      {"prelu", "prelu_layer", {"partial_sum=partial_sum"}},
      {"sum_cost", "sum_cost", {}},
  };
  return kAll;
}

class LayerCall {
 public:
  LayerCall(const LayerConfig& layer, const ModelBuilder& model)
      : layer_(layer), model_(model), rest_(layer) {
    rest_.clear_name();
    rest_.clear_type();
    rest_.clear_inputs();
    rest_.clear_active_type();
    rest_.clear_bias_parameter_name();
    rest_.clear_drop_rate();
    rest_.clear_port();
  }

  std::string text() const {
    if (layer_.type().starts_with(kTensorPrefix)) return onTensors();
    for (const Helper& helper : helpers()) {
      if (helper.type != layer_.type()) continue;
      if (const std::optional<std::string> call = through(helper)) return *call;
    }
    return ofAnyType();
  }

 private:
  std::optional<std::string> through(const Helper& helper) const {
    Fields fields = fieldsForHelpers();
    const bool isData = layer_.type() == "data";
    Arguments arguments = {isData ? name() : sources()};
    for (const std::string& argument : helper.arguments) {
      const size_t path = argument.find('=') + 1;
      const auto field = fields.extract(argument.substr(path));
      if (!field && path == 0) return {};
      if (field) arguments.push_back(argument.substr(0, path) + field.mapped());
    }
    if (!fields.empty() || (!helper.usualActivation && layer_.has_active_type())) return {};
    if (helper.usualActivation) arguments.push_back(activation(helper.usualActivation));
    if (!isData) arguments.push_back(option("name", name()));
    if (!isData) arguments.push_back(option("param_attr", attributeOf(weightFields(0))));
    arguments.insert(arguments.end(), {bias(helper.isBiased), extras()});
    return callOf(helper.function, arguments);
  }

  /// Those that the helpers say in another way are in their terms.
  Fields fieldsForHelpers() const {
    Fields fields = fieldsOf(rest_, /*flattens=*/true);
    for (const auto& input : layer_.inputs()) fields.merge(fieldsOf(restOf(input), true));
    if (layer_.type() == "exconvt") fields["trans"] = "True";
    if (layer_.type() == "frozen_batch_norm")
      fields["batch_norm_type"] = textLiteral(layer_.type());
    if (layer_.type() == "norm") {
      const NormConfig& norm = layer_.inputs(0).norm_conf();
      fields["norm_conf.scale"] = floatLiteral(norm.scale() * norm.size()).text;
    }
    if (isBatchNorm() && (weightFields(1).contains("name") || weightFields(2).contains("name"))) {
      fields["mean_var_names"] = listOf({textLiteral(layer_.inputs(1).input_parameter_name()),
                                         textLiteral(layer_.inputs(2).input_parameter_name())});
    }
    const PoolConfig& pool = layer_.pool();
    if (pool.has_pool_type()) {
      fields["pool.pool_type"] = pool.pool_type() == "max" ? "MaxPooling()" : "AvgPooling()";
    }
    if (!pool.adaptive()) return fields;
    Lengths sides = {pool.output_x(), pool.has_output_y() ? pool.output_y() : pool.output_x()};
    if (pool.has_output_z()) sides.push_back(pool.output_z());
    const bool isSquare = sides.size() == 2 && sides[0] == sides[1];
    fields["output_size"] = isSquare ? std::to_string(sides[0]) : listOf(sides);
    for (const char* said : {"pool.adaptive", "pool.output_x", "pool.output_y", "pool.output_z"}) {
      fields.erase(said);
    }
    return fields;
  }

  std::string onTensors() const {
    LayerConfig rest = rest_;
    TensorConfig options = rest.tensor();
    rest.clear_tensor();
    const bool isElementwise = layer_.type() == "tensor_elementwise";
    Arguments arguments = {textLiteral(isElementwise ? options.function()
                                                     : layer_.type().substr(kTensorPrefix.size()))};
    for (int i = 0; i < layer_.inputs_size(); ++i) arguments.push_back(operand(i));
    if (isElementwise) {
      Arguments numbers;
      for (const double value : options.values()) numbers.push_back(shortNumber(value));
      arguments.insert(layer_.reversed() ? arguments.begin() + 1 : arguments.end(), numbers.begin(),
                       numbers.end());
      options.clear_values();
      rest.clear_reversed();
    } else if (options.has_function()) {
      arguments.push_back(option("function", textLiteral(options.function())));
    }
    options.clear_function();
    arguments = withKeywords(withKeywords(arguments, fieldsOf(options)), fieldsOf(rest));
    arguments.insert(arguments.end(), {option("name", name()), extras()});
    return callOf(isElementwise ? "elementwise" : "tensor_op", arguments);
  }

  std::string operand(int index) const {
    const LayerInputConfig& input = layer_.inputs(index);
    const Lengths dims(input.dims().begin(), input.dims().end());
    if (input.has_input_parameter_name()) {
      return callOf("TensorWeight", {listOf(dims), attributeOf(weightFields(index))});
    }
    if (dims.empty() || (!input.has_input_layer_argument() && areUsual(dims, input))) {
      return sourceOf(input);
    }
    return callOf("Shaped", {sourceOf(input), listOf(dims)});
  }

  /// Whether a layer on tensors would read those of itself.
  bool areUsual(const Lengths& dims, const LayerInputConfig& input) const {
    const ValueShape& shape = model_.shapeOf(input.input_layer_name());
    const bool areFloats =
        model_.layer(input.input_layer_name()).port().type() != PortConfig::INT64;
    if (!areFloats || shape.kind == ValueShape::Kind::Ids) return false;
    if (shape.height == 0) return dims == Lengths{kFreeLength, shape.size};
    return dims == Lengths{kFreeLength, shape.channels, shape.height, shape.width};
  }

  std::string ofAnyType() const {
    Arguments links;
    for (int i = 0; i < layer_.inputs_size(); ++i) {
      Fields fields = fieldsOf(restOf(layer_.inputs(i)));
      if (!weightFields(i).empty()) fields["param_attr"] = dictionaryOf(weightFields(i));
      const std::string source = sourceOf(layer_.inputs(i));
      links.push_back(fields.empty() ? source : callOf("Link", withKeywords({source}, fields)));
    }
    Arguments arguments =
        withKeywords({textLiteral(layer_.type()), name(), listOf(links)}, fieldsOf(rest_));
    arguments.insert(arguments.end(), {activation(""), bias(false), extras()});
    return callOf("add_layer", arguments);
  }

  static LayerInputConfig restOf(LayerInputConfig input) {
    input.clear_input_layer_name();
    input.clear_input_layer_argument();
    input.clear_input_parameter_name();
    return input;
  }

  static std::string sourceOf(const LayerInputConfig& input) {
    if (!input.has_input_layer_argument()) return input.input_layer_name();
    return callOf("get_output_layer",
                  {input.input_layer_name(), textLiteral(input.input_layer_argument())});
  }

  /// The further inputs of a batch norm only carry its statistics.
  std::string sources() const {
    Arguments all;
    for (const LayerInputConfig& input : layer_.inputs()) all.push_back(sourceOf(input));
    return all.size() == 1 || isBatchNorm() ? all.front() : listOf(all);
  }

  bool isBatchNorm() const { return layer_.type().ends_with("batch_norm"); }

  std::string name() const { return textLiteral(layer_.name()); }

  std::string activation(const std::string& usual) const {
    return option("act", activationOf(layer_.active_type()), activationOf(usual));
  }

  Fields parameterFields(const std::string& name, const std::string& usualName) const {
    const ParameterConfig& parameter = model_.parameter(name);
    Fields fields;
    if (name != usualName) fields["name"] = textLiteral(name);
    if (parameter.is_static()) {
      fields["is_static"] = "True";
    } else if (parameter.learning_rate() != 1) {
      fields["learning_rate"] = shortNumber(parameter.learning_rate());
    }
    return fields;
  }

  Fields weightFields(int input) const {
    const std::string& weight = layer_.inputs(input).input_parameter_name();
    return weight.empty() ? Fields() : parameterFields(weight, usualWeightName(layer_, input));
  }

  static std::string attributeOf(const Fields& fields) {
    return fields.empty() ? "" : callOf("ParamAttr", withKeywords({}, fields));
  }

  std::string bias(bool isUsual) const {
    if (!layer_.has_bias_parameter_name()) return isUsual ? "bias_attr=False" : "";
    const Fields fields = parameterFields(layer_.bias_parameter_name(), usualBiasName(layer_));
    return option("bias_attr", fields.empty() ? "True" : attributeOf(fields),
                  isUsual ? "True" : "");
  }

  std::string extras() const {
    Fields fields;
    if (layer_.has_drop_rate()) fields["drop_rate"] = shortNumber(layer_.drop_rate());
    if (layer_.has_port()) {
      constexpr std::array kTypes = {"", "\"int64\"", "\"bool\""};
      const PortConfig& port = layer_.port();
      fields["port"] = callOf("Port", {textLiteral(port.name()),
                                       listOf(Lengths(port.dims().begin(), port.dims().end())),
                                       kTypes.at(port.type())});
    }
    return fields.empty() ? ""
                          : option("layer_attr", callOf("ExtraAttr", withKeywords({}, fields)));
  }

  const LayerConfig& layer_;
  const ModelBuilder& model_;
  LayerConfig rest_;  // without the fields that every call says in the same way
};

}  // namespace

std::set<std::string> namesOfTheLanguage() {
  std::set<std::string> names = {"add_layer",
                                 "classification_cost",
                                 "columns",
                                 "cross_entropy",
                                 "dict",
                                 "elementwise",
                                 "fine_tune",
                                 "float",
                                 "get_output_layer",
                                 "inputs",
                                 "outputs",
                                 "settings",
                                 "tensor_op"};
  for (const Helper& helper : helpers()) names.insert(helper.function);
  return names;
}

std::string usualWeightName(const LayerConfig& layer, int input) {
  return fmt::format("_{}.w{}", layer.name(), input);
}

std::string usualBiasName(const LayerConfig& layer) { return "_" + layer.name() + ".wbias"; }

std::string callThatAdds(const LayerConfig& layer, const ModelBuilder& model) {
  return LayerCall(layer, model).text();
}

}  // namespace paddle::convert
