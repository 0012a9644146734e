#include "trainer/fine_tuning.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <glog/logging.h>

#include <algorithm>

#include "parameter/row_window.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"
#include "trainer/class_heads.h"
#include "trainer/grown_parameters.h"
#include "trainer/starting_point.h"
#include "trainer/word_vectors.h"
#include "utils/error.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

using NameSet = std::set<std::string>;
using Patterns = google::protobuf::RepeatedPtrField<std::string>;

/// What a pattern is matched against: each parameter under its own name and those of its layers.
std::multimap<std::string, std::string> parametersByName(const ModelConfig& model) {
  std::multimap<std::string, std::string> all;
  for (const ParameterConfig& one : model.parameters()) all.emplace(one.name(), one.name());
  for (const LayerConfig& layer : model.layers()) {
    const auto add = [&](const std::string& parameter) {
      if (parameter.empty()) return;
      all.emplace(layer.name(), parameter);
      all.emplace(layer.name().substr(0, layer.name().find('@')), parameter);  // as in its group
    };
    for (const LayerInputConfig& input : layer.inputs()) add(input.input_parameter_name());
    add(layer.bias_parameter_name());
  }
  return all;
}

NameSet matchPatterns(const char* setting, const Patterns& patterns, const ModelConfig& model) {
  if (patterns.empty()) return {};
  const auto candidates = parametersByName(model);
  NameSet chosen;
  for (const std::string& given : patterns) {
    const bool excepts = given.starts_with('!');
    const std::string pattern = given.substr(excepts ? 1 : 0);
    NameSet known;
    bool matches = false;
    for (const auto& [name, parameter] : candidates) {
      known.insert(name);
      if (name != pattern && fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      matches = true;
      excepts ? void(chosen.erase(parameter)) : void(chosen.insert(parameter));
    }
    if (matches) continue;
    fail("{}: '{}' matches nothing: {}", setting, given,
         unknownName("parameter or layer with parameters", pattern, {known.begin(), known.end()}));
  }
  require(!chosen.empty(), "{}: the exceptions leave no parameter; expected such as *,!head",
          setting);
  return chosen;
}

void logNames(const std::string& title, const auto& names) {
  if (names.empty()) return;
  LOG(INFO) << fmt::format("{} ({}): {}", title, names.size(), fmt::join(names, ", "));
}

using StoredParameters = std::map<std::string, ParameterConfig>;

/// An Error of the model's, with the way out if a size is at fault.
ParameterList loadUnchanged(const StoredModel& model, const StoredParameters& stored,
                            const ParameterList& wanted) {
  try {
    return model.load(wanted);
  } catch (const Error& error) {
    std::vector<std::string> misfits;
    for (const auto& parameter : wanted) {
      const auto found = stored.find(parameter->name());
      if (found == stored.end() || parameter->config().has_growth()) continue;
      if (found->second.size() != parameter->config().size()) misfits.push_back(parameter->name());
    }
    if (misfits.empty()) throw;
    fail("{}. To start what does not fit afresh, give --replace={}", error.what(),
         fmt::join(misfits, ","));
  }
}

}  // namespace

NameSet frozenParameters(const TrainerConfig& settings) {
  NameSet frozen = matchPatterns("freeze", settings.freeze(), settings.model_config());
  for (const WordVectorsConfig& vectors : settings.word_vectors()) {
    if (!vectors.freeze()) continue;
    frozen.insert(inContext("word_vectors", [&] {
      return findEmbedding(settings.model_config(), vectors.embedding());
    }));
  }
  return frozen;
}

void freezeParameters(const NameSet& frozen, ModelConfig& model) {
  for (ParameterConfig& parameter : *model.mutable_parameters()) {
    if (!frozen.contains(parameter.name())) continue;
    require(!parameter.has_growth(),
            "parameter '{0}' is a table that grows, which cannot be frozen; expected the exception "
            "'!{0}'",
            parameter.name());
    parameter.set_is_static(true);
    parameter.clear_sparse_update();
    parameter.clear_sparse_remote_update();
  }
  const auto isFrozen = [&](const LayerInputConfig& input) {
    return frozen.contains(input.input_parameter_name());
  };
  for (LayerConfig& layer : *model.mutable_layers()) {
    if (layer.type() != "batch_norm") continue;
    if (isFrozen(layer.inputs(1)) || isFrozen(layer.inputs(2))) layer.set_type("frozen_batch_norm");
  }
}

LoadedRows loadInitialModel(NeuralNetwork& network, const TrainerConfig& settings,
                            const std::filesystem::path& path, MissingParameter missing) {
  const NameSet replaced = matchPatterns("replace", settings.replace(), network.config());
  const auto model = StoredModel::open(path);
  LOG(INFO) << "Loading parameters from " << path.string();
  StoredParameters stored;
  for (const ParameterConfig& config : model->parameters()) stored[config.name()] = config;

  GrownParameters grown(settings, path);
  ParameterList unchanged;
  for (const auto& parameter : network.getParameters()) {
    if (replaced.contains(parameter->name())) continue;
    const auto found = stored.find(parameter->name());
    if (found == stored.end() || !grown.add(parameter, found->second))
      unchanged.push_back(parameter);
  }
  if (missing != MissingParameter::Fail || unchanged.size() < network.getParameters().size()) {
    network.randParameters();
  }
  const ParameterList absent = loadUnchanged(*model, stored, unchanged);
  standInFor(absent, path, missing);

  LoadedRows loaded;
  std::vector<std::string> whole;
  for (const auto& parameter : unchanged) {
    if (std::ranges::count(absent, parameter) > 0) continue;
    loaded[parameter->name()] = wholeShapeOf(*parameter).rows();
    whole.push_back(parameter->name());
  }
  requireHeadsFit(settings, path, loaded);
  logNames("Loaded", whole);
  loaded.merge(grown.load(*model));
  logNames("Not loaded, but replaced by new values", replaced);
  for (const auto& parameter : network.getParameters()) stored.erase(parameter->name());
  NameSet unused;
  for (const auto& [name, config] : stored) unused.insert(name);
  logNames("Not loaded, since the network has no such parameter", unused);
  return loaded;
}

void requireFrozenWereLoaded(const NeuralNetwork& network, const TrainerConfig& settings,
                             const LoadedRows& loaded) {
  const NameSet frozen = frozenParameters(settings);
  for (const auto& parameter : network.getParameters()) {
    if (!frozen.contains(parameter->name())) continue;
    const auto found = loaded.find(parameter->name());
    require(found != loaded.end(),
            "parameter '{0}' is frozen but was never loaded, so it would keep its first values for "
            "good; expected it to come from init_model_path or word vectors, or the exception "
            "'!{0}' in freeze",
            parameter->name());
    if (found->second == parameter->shape().rows()) continue;
    warnOnce(fmt::format("parameter '{}' is frozen, so its {} new rows will learn nothing",
                         parameter->name(), parameter->shape().rows() - found->second));
  }
  logNames("Frozen", frozen);
}

}  // namespace paddle
