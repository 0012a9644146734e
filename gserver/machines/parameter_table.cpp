#include "gserver/machines/parameter_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gserver/machines/layer_names.h"
#include "parameter/growing_table.h"
#include "parameter/weight_pattern.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

bool saysHowToStart(const ParameterConfig& attributes) {
  return attributes.has_initial_mean() || attributes.has_initial_std() ||
         attributes.has_initial_strategy() || attributes.has_initial_smart();
}

/// The low-level Python calls give every input initial values, since they cannot know which have
/// weights.
bool saysMoreThanHowToStart(ParameterConfig attributes) {
  attributes.clear_initial_mean();
  attributes.clear_initial_std();
  attributes.clear_initial_strategy();
  attributes.clear_initial_smart();
  return attributes.ByteSizeLong() > 0;
}

/// Only the table of an embedding of keys starts with no rows.
bool grows(const ParameterSpec& spec) { return !spec.dims.empty() && spec.dims[0] == 0; }

void applySmartStart(ParameterConfig& parameter, double firstDim) {
  constexpr double kStdOfGrowingTable = 0.01;
  parameter.set_initial_mean(0);
  parameter.set_initial_std(firstDim == 0 ? kStdOfGrowingTable : 1 / std::sqrt(firstDim));
}

void setStart(ParameterConfig& parameter, const ParameterConfig& source) {
  parameter.set_initial_mean(source.initial_mean());
  parameter.set_initial_std(source.initial_std());
  parameter.set_initial_strategy(source.initial_strategy());
  parameter.set_initial_smart(source.initial_smart());
}

/// The layers that come from Fluid draw their weights uniformly, as it does.
ParameterInitStrategy ownStrategyOf(const LayerConfig& layer) {
  const bool isUniform = layer.type() == "match_matrix_tensor" || layer.type() == "var_conv_2d";
  return isUniform ? PARAMETER_INIT_UNIFORM : PARAMETER_INIT_NORMAL;
}

/// A parameter's own attributes decide how it starts; failing that, a layer that has a rule of its
/// own; failing that, the model's defaults; and otherwise its first dim.
ParameterConfig makeParameter(const ParameterConfig& attributes, const ParameterSpec& spec,
                              ParameterInitStrategy ownStrategy, const ParameterConfig& defaults) {
  ParameterConfig start;
  if (saysHowToStart(attributes)) {
    start = attributes;
  } else if (spec.initial) {
    start.set_initial_mean(spec.initial->mean);
    // For uniform values the field is half the width of their range.
    start.set_initial_std(spec.initial->std *
                          (ownStrategy == PARAMETER_INIT_UNIFORM ? std::sqrt(3) : 1));
    start.set_initial_strategy(ownStrategy);
  } else if (saysHowToStart(defaults)) {
    start = defaults;
  } else {
    start.set_initial_smart(true);
  }
  if (start.initial_smart()) applySmartStart(start, spec.dims.empty() ? spec.size : spec.dims[0]);

  ParameterConfig parameter = defaults;
  if (!attributes.update_hooks().empty()) parameter.clear_update_hooks();
  parameter.MergeFrom(attributes);
  setStart(parameter, start);
  if (!parameter.has_size()) parameter.set_size(spec.size);
  if (grows(spec)) {
    parameter.mutable_growth();
    parameter.set_sparse_update(true);
  }
  if (spec.isStatistic) {
    parameter.set_is_static(true);
    parameter.set_is_shared(true);
  }
  return parameter;
}

void checkValid(const ParameterConfig& parameter) {
  const std::string& name = parameter.name();
  require(!name.empty(), "a parameter has no name");
  if (parameter.has_growth()) GrowingTable::check(parameter);
  require(
      parameter.has_growth() || (parameter.size() >= 1 && parameter.size() <= kLargestParameter),
      "parameter '{}' has size {}; expected 1 to {}", name, parameter.size(), kLargestParameter);
  if (parameter.is_sparse() && !parameter.dims().empty()) WeightPattern::check(parameter);
  double product = 1;
  for (const uint64_t length : parameter.dims()) product *= static_cast<double>(length);
  require(parameter.dims().empty() || parameter.is_sparse() ||
              product == static_cast<double>(parameter.size()),
          "parameter '{}' has the dims [{}]; expected their product to be its size, {}", name,
          fmt::join(parameter.dims(), ", "), parameter.size());
  require(std::isfinite(parameter.initial_mean()) && std::isfinite(parameter.initial_std()) &&
              parameter.initial_std() >= 0,
          "parameter '{}' starts with mean {} and deviation {}; expected finite numbers, and a "
          "deviation of 0 or more",
          name, parameter.initial_mean(), parameter.initial_std());
  require(ParameterInitStrategy_IsValid(parameter.initial_strategy()),
          "parameter '{}' has initial_strategy {}; expected 0 (normal) or 1 (uniform)", name,
          parameter.initial_strategy());
}

void checkSuits(const ParameterConfig& parameter, const ParameterSpec& spec, bool isBias) {
  require(grows(spec) || parameter.size() > 0 || !parameter.has_growth(),
          "parameter '{}' is a table that grows, so only an embedding of keys can use it",
          parameter.name());
  require(!grows(spec) || parameter.size() == 0,
          "parameter '{}' has size {}, but the input holds keys, whose table has no fixed size",
          parameter.name(), parameter.size());
  require(parameter.is_sparse() || parameter.size() == spec.size,
          "parameter '{}' has size {}; this layer needs {}", parameter.name(), parameter.size(),
          spec.size);
  require(isBias || spec.dims.empty() || std::ranges::equal(parameter.dims(), spec.dims),
          "parameter '{}' has the dims [{}]; this layer needs [{}]", parameter.name(),
          fmt::join(parameter.dims(), ", "), fmt::join(spec.dims, ", "));
  require(!spec.isStatistic || parameter.is_static(),
          "parameter '{}' holds running statistics, so it must be static", parameter.name());
}

bool multipliesBy(const LayerConfig& layer, const LayerInputConfig& input) {
  return layer.type() == "fc" || layer.type() == "mkldnn_fc" || input.proj_conf().type() == "fc";
}

void requireDense(const ParameterConfig& parameter) {
  require(!parameter.is_sparse(),
          "parameter '{}' is_sparse, which only the weight of an fc layer or projection can be",
          parameter.name());
}

}  // namespace

void ParameterTable::setDefaults(const ParameterConfig& defaults) {
  require(!defaults.has_name() && !defaults.has_size() && defaults.dims().empty(),
          "parameter_defaults cannot give a name, a size or dims");
  defaults_ = defaults;
}

void ParameterTable::setStorageRule(std::function<ParameterConfig(const std::string&)> rule) {
  storageRule_ = std::move(rule);
}

void ParameterTable::applyStorageRule(ParameterConfig& parameter) const {
  if (!storageRule_) return;
  parameter.clear_is_sparse();
  parameter.clear_format();
  parameter.clear_need_compact();
  parameter.MergeFrom(storageRule_(parameter.name()));
}

void ParameterTable::declare(const ParameterConfig& parameter) {
  require(!parameter.name().empty(), "a parameter has no name");
  require(!byName_.contains(parameter.name()) && !awaitingUse_.contains(parameter.name()),
          "parameter '{}' is declared twice", parameter.name());
  if (!parameter.has_size()) {
    awaitingUse_[parameter.name()] = parameter;
    return;
  }
  ParameterConfig complete = defaults_;
  if (!parameter.update_hooks().empty()) complete.clear_update_hooks();
  complete.MergeFrom(parameter);
  if (complete.initial_smart()) {
    applySmartStart(complete, complete.dims().empty() ? complete.size() : complete.dims(0));
  }
  if (complete.has_growth()) complete.set_sparse_update(true);
  applyStorageRule(complete);
  checkValid(complete);
  store(complete);
}

ParameterConfig ParameterTable::resolve(const std::string& name, const ParameterConfig& attributes,
                                        const ParameterSpec& spec,
                                        ParameterInitStrategy ownStrategy, bool isBias,
                                        const std::vector<ParameterConfig>& staged) const {
  ParameterConfig parameter;
  const auto inThisLayer = std::ranges::find(staged, name, &ParameterConfig::name);
  if (inThisLayer != staged.end()) {
    parameter = *inThisLayer;
  } else if (byName_.contains(name)) {
    parameter = get(name);
  } else {
    if (awaitingUse_.contains(name)) parameter = awaitingUse_.at(name);
    parameter.MergeFrom(attributes);
    parameter = makeParameter(parameter, spec, ownStrategy, defaults_);
    parameter.set_name(name);
    applyStorageRule(parameter);
  }
  if (parameter.dims().empty()) parameter.mutable_dims()->Add(spec.dims.begin(), spec.dims.end());
  checkSuits(parameter, spec, isBias);
  checkValid(parameter);
  return parameter;
}

void ParameterTable::bind(Inference& layer) {
  LayerConfig& config = layer.config;
  std::vector<ParameterConfig> staged;
  for (int i = 0; i < config.inputs_size(); ++i) {
    LayerInputConfig& input = *config.mutable_inputs(i);
    if (layer.weights[i]) {
      if (input.input_parameter_name().empty()) {
        input.set_input_parameter_name(input.param_attr().has_name()
                                           ? input.param_attr().name()
                                           : fmt::format("_{}.w{}", config.name(), i));
      }
      staged.push_back(resolve(input.input_parameter_name(), input.param_attr(), *layer.weights[i],
                               ownStrategyOf(config), false, staged));
      if (!multipliesBy(config, input)) requireDense(staged.back());
    } else if (input.has_input_parameter_name() || saysMoreThanHowToStart(input.param_attr())) {
      warnOnce(fmt::format("{}: input '{}' has no weight, so its parameter settings have no effect",
                           describe(config), input.input_layer_name()));
      input.clear_input_parameter_name();
    }
    input.clear_param_attr();
  }
  if (config.has_bias_parameter_name()) {
    staged.push_back(resolve(config.bias_parameter_name(), config.bias_attr(), *layer.bias,
                             PARAMETER_INIT_NORMAL, true, staged));
    requireDense(staged.back());
  }
  config.clear_bias_attr();
  for (const ParameterConfig& parameter : staged) store(parameter);
}

void ParameterTable::store(const ParameterConfig& parameter) {
  ParameterConfig*& entry = byName_[parameter.name()];
  if (entry == nullptr) entry = &parameters_.emplace_back();
  *entry = parameter;
  awaitingUse_.erase(parameter.name());
}

std::vector<std::string> ParameterTable::names() const {
  std::vector<std::string> known;
  known.reserve(parameters_.size());
  for (const ParameterConfig& parameter : parameters_) known.push_back(parameter.name());
  return known;
}

const ParameterConfig& ParameterTable::get(const std::string& name) const {
  const auto found = byName_.find(name);
  if (found == byName_.end()) throw Error(unknownName("parameter", name, names()));
  return *found->second;
}

const std::deque<ParameterConfig>& ParameterTable::all() const {
  if (awaitingUse_.empty()) return parameters_;
  fail("no layer uses a parameter that is declared: {}",
       unknownName("parameter", awaitingUse_.begin()->first, names()));
}

}  // namespace paddle
