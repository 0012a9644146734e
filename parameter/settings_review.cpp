#include "parameter/settings_review.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <set>

#include "parameter/rate_schedule.h"
#include "parameter/setting_checks.h"
#include "parameter/update_plan.h"
#include "parameter/update_rule.h"
#include "proto/parameter_config.pb.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

using google::protobuf::FieldDescriptor;

void checkAlgorithm(const OptimizationConfig& config) {
  const std::string& name = config.algorithm();
  require(name != "owlqn",
          "algorithm 'owlqn' is not implemented; use 'sgd', with decay_rate_l1 "
          "for L1 regularisation");
  if (name != "sgd" && name != "async_sgd") {
    throw Error(unknownName("algorithm", name, {"sgd", "async_sgd"}));
  }
  require(config.num_batches_per_send_parameter() == 1,
          "num_batches_per_send_parameter is {}; expected 1 on one machine",
          config.num_batches_per_send_parameter());
}

void checkGlobal(const OptimizationConfig& config) {
  checkAlgorithm(config);
  updateRuleNamed(config.learning_method());
  scheduleTypes().get(config.learning_rate_schedule());
  require(config.has_learning_rate(), "learning_rate is missing");
  requireNonNegative("learning_rate", config.learning_rate());
  requireNonNegative("warmup_samples", config.warmup_samples());
  requireNonNegative("weight_decay", config.weight_decay());
  requireFinite("gradient_clipping_threshold", config.gradient_clipping_threshold());
  requireFraction("ada_rou", config.ada_rou());
  requirePositive("ada_epsilon", config.ada_epsilon());
  requireFraction("adam_beta1", config.adam_beta1());
  requireFraction("adam_beta2", config.adam_beta2());
  requirePositive("adam_epsilon", config.adam_epsilon());
  requirePositive("ftrl_beta", config.ftrl_beta());
  requireNonNegative("average_window", config.average_window());
  if (config.average_window() > 0) {
    requirePositive("max_average_window", config.max_average_window());
  }
}

void checkParameter(const ParameterConfig& own) {
  if (own.has_learning_method()) updateRuleNamed(own.learning_method());
  requireNonNegative("learning_rate", own.learning_rate());
  requireFraction("momentum", own.momentum());
  requireNonNegative("decay_rate", own.decay_rate());
  requireNonNegative("decay_rate_l1", own.decay_rate_l1());
  requireNonNegative("weight_decay", own.weight_decay());
  requirePositive("num_batches_regularization", own.num_batches_regularization());
  requireFinite("gradient_clipping_threshold", own.gradient_clipping_threshold());
  for (const auto& hook : own.update_hooks()) {
    if (hook.type() != "pruning") throw Error(unknownName("update hook", hook.type(), {"pruning"}));
    require(hook.sparsity_ratio() >= 0 && hook.sparsity_ratio() <= 1,
            "sparsity_ratio is {}; expected a number from 0 to 1", hook.sparsity_ratio());
  }
}

/// The parameters that each learning method updates.
std::map<std::string, ParameterList> byMethod(const OptimizationConfig& config,
                                              const ParameterList& trained) {
  std::map<std::string, ParameterList> groups;
  for (const auto& each : trained) groups[learningMethodOf(config, each->config())].push_back(each);
  return groups;
}

/// The fields of the config that play a part in this run.
std::set<std::string> settingsInUse(const OptimizationConfig& config,
                                    const ParameterList& trained) {
  std::set<std::string> used = {"batch_size",
                                "algorithm",
                                "learning_method",
                                "learning_rate",
                                "learning_rate_schedule",
                                "warmup_samples",
                                "average_window",
                                "gradient_clipping_threshold"};
  const auto add = [&](const std::vector<std::string>& more) {
    used.insert(more.begin(), more.end());
  };
  for (const auto& [method, parameters] : byMethod(config, trained)) {
    const UpdateRule& rule = updateRuleNamed(method);
    add(rule.settings);
    if (!rule.regularisesItself) add({"weight_decay"});
  }
  // The Python functions set it for any model with sparse updates.
  const auto isSparse = [](const auto& each) { return each->config().sparse_update(); };
  if (std::ranges::any_of(trained, isSparse)) add({"use_sparse_remote_updater"});
  const bool isFlatPoly = config.learning_rate_schedule() == "poly" &&
                          config.learning_rate_decay_a() * config.learning_rate_decay_b() == 0;
  if (!isFlatPoly) add(scheduleTypes().get(config.learning_rate_schedule()).settings);
  if (config.average_window() > 0) add({"max_average_window", "do_average_in_cpu"});
  return used;
}

std::string textOf(const OptimizationConfig& config, const FieldDescriptor* field) {
  std::string text;
  google::protobuf::TextFormat::PrintFieldValueToString(config, field, -1, &text);
  return text;
}

/// Python configs write out many defaults, so only other values count as given.
std::vector<std::string> givenButUnused(const OptimizationConfig& config,
                                        const ParameterList& trained) {
  const std::set<std::string> used = settingsInUse(config, trained);
  std::vector<const FieldDescriptor*> fields;
  OptimizationConfig::GetReflection()->ListFields(config, &fields);
  std::vector<std::string> unused;
  for (const FieldDescriptor* field : fields) {
    const std::string text = textOf(config, field);
    if (!used.contains(field->name()) && text != textOf(OptimizationConfig(), field)) {
      unused.push_back(field->name() + "=" + text);
    }
  }
  return unused;
}

using Predicate = bool (*)(const ParameterConfig&);

bool hasMomentum(const ParameterConfig& own) { return own.momentum() > 0; }
bool hasL1(const ParameterConfig& own) { return own.decay_rate_l1() > 0; }
bool hasL2(const ParameterConfig& own) { return own.decay_rate() > 0; }
bool hasClipping(const ParameterConfig& own) { return own.gradient_clipping_threshold() > 0; }
bool hasDecayPeriod(const ParameterConfig& own) { return own.num_batches_regularization() > 1; }
bool isSparse(const ParameterConfig& own) { return own.sparse_update(); }
bool hasWeightDecay(const ParameterConfig& own) { return own.weight_decay() > 0; }

/// The Python functions set it wherever they set `sparse_update`.
bool isOnlyRemote(const ParameterConfig& own) {
  return own.sparse_remote_update() && !isSparse(own);
}

bool delaysDecay(const ParameterConfig& own) {
  return hasDecayPeriod(own) && (hasL1(own) || hasL2(own));
}

bool mixesMomentumAndSeparateDecay(const ParameterConfig& own) {
  return hasMomentum(own) && (hasL1(own) || (hasL2(own) && (isSparse(own) || hasDecayPeriod(own))));
}

bool any(const ParameterList& parameters, Predicate holds) {
  return std::ranges::any_of(parameters, [&](const auto& each) { return holds(each->config()); });
}

/// As in "'w' and 3 more".
std::string nameThose(const ParameterList& parameters, Predicate holds) {
  std::vector<std::string> names;
  for (const auto& parameter : parameters) {
    if (holds(parameter->config())) names.push_back(parameter->name());
  }
  if (names.size() == 1) return fmt::format("'{}'", names.front());
  return fmt::format("'{}' and {} more", names.front(), names.size() - 1);
}

}  // namespace

void checkSettings(const OptimizationConfig& config, const ParameterList& trained) {
  inContext("opt_config", [&] { checkGlobal(config); });
  for (const auto& parameter : trained) {
    inContext(fmt::format("parameter '{}'", parameter->name()),
              [&] { checkParameter(parameter->config()); });
  }
}

std::vector<std::string> ineffectiveSettings(const OptimizationConfig& config,
                                             const ParameterList& trained) {
  std::vector<std::string> warnings;
  const auto warnOf = [&](const ParameterList& among, Predicate holds, const std::string& text) {
    if (!any(among, holds)) return;
    warnings.push_back(fmt::format("{} (parameter {})", text, nameThose(among, holds)));
  };
  if (config.learning_rate() == 0) warnings.emplace_back("learning_rate is 0");
  if (const auto unused = givenButUnused(config, trained); !unused.empty()) {
    warnings.push_back(fmt::format(
        "no effect on one machine with learning_method '{}', schedule '{}' and averaging {}: {}",
        config.learning_method(), config.learning_rate_schedule(),
        config.average_window() > 0 ? "on" : "off", fmt::join(unused, ", ")));
  }
  for (const auto& [method, parameters] : byMethod(config, trained)) {
    const UpdateRule& rule = updateRuleNamed(method);
    const std::string noEffect = fmt::format(" has no effect under '{}'", method);
    if (!rule.takesMomentumAndL2) warnOf(parameters, hasMomentum, "momentum" + noEffect);
    if (!rule.regularisesItself) continue;
    warnOf(parameters, hasWeightDecay, "weight_decay" + noEffect);
    warnOf(parameters, delaysDecay, "num_batches_regularization" + noEffect);
  }
  if (!any(trained, delaysDecay)) {
    warnOf(trained, hasDecayPeriod, "num_batches_regularization has no effect without L1 or L2");
  }
  warnOf(trained, isOnlyRemote, "sparse_remote_update has no effect on one machine");
  return warnings;
}

std::vector<std::string> newlyHonouredSettings(const OptimizationConfig& config,
                                               const ParameterList& trained) {
  std::vector<std::string> settings;
  const auto noteIf = [&](bool applies, const std::string& text) {
    if (applies) settings.push_back(text);
  };
  const std::string& method = config.learning_method();
  if (!any(trained, isSparse)) {  // only a sparse parameter switched v0.11 to its full updater
    noteIf(config.gradient_clipping_threshold() > 0 || any(trained, hasClipping),
           "gradient clipping");
    noteIf(any(trained, delaysDecay), "num_batches_regularization");
    noteIf(any(trained, hasL1), "L1");
    noteIf(method == "sparse_momentum", "sparse_momentum, as plain momentum");
  }
  if (updateRuleNamed(method).takesMomentumAndL2) {
    noteIf(any(trained, mixesMomentumAndSeparateDecay), "momentum together with separate decay");
  } else if (method.starts_with("adam")) {
    noteIf(any(trained, hasL2), fmt::format("L2 under '{}', as separate decay", method));
  }
  const auto used = settingsInUse(config, trained);
  const bool rateVaries =
      used.contains("learning_rate_decay_a") || used.contains("learning_rate_args");
  noteIf(rateVaries && (method == "adagrad" || method == "adamax"),
         fmt::format("the rate schedule under '{}'", method));
  return settings;
}

}  // namespace paddle
