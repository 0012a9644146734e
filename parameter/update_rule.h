#pragma once

#include <optional>
#include <string>
#include <vector>

#include "parameter/update_formula.h"
#include "utils/registry.h"

namespace paddle {

class OptimizationConfig;

/// What a rule builds its step from. Any other tensor that it names is its state, and starts at 0.
struct RuleInput {
  UpdateBuilder& update;
  const OptimizationConfig& config;
  double momentum;
  Expr value;           ///< where the step starts, after any decoupled weight decay
  Expr gradient;        ///< masked and clipped
  Expr gradientWithL2;  ///< the same, plus any L2 term that is part of the step
  /// The parameter's `decay_rate_l1` and `decay_rate`, for a rule that regularises by itself.
  double l1 = 0;
  double l2 = 0;
  /// Rows get a step only in the batches that touch them.
  bool isSparse = false;
};

struct Step {
  Expr value;
  /// The element's own factor on the rate, if the rule has one that separate decay should share.
  std::optional<Expr> rateFactor;
};

/// A `learning_method`.
struct UpdateRule {
  Step (*step)(const RuleInput& input);
  /// The fields of the config that it reads, so that a config that gives others can be warned.
  std::vector<std::string> settings;
  /// If not, the rule has no use for a parameter's momentum, and L2 is always separate decay.
  bool takesMomentumAndL2 = true;
  /// Without momentum, a step with a gradient of 0 changes neither the value nor the state.
  bool restsWithoutGradient = false;
  /// L1 and L2 are part of its own formula, and no other decay applies.
  bool regularisesItself = false;
  /// It does so by terms of the gradient, which move also the rows that a batch does not use.
  bool addsDecayToGradient = false;
};

const Registry<UpdateRule>& updateRules();
/// One of those, or one of Fluid's, whose names begin with "fluid_".
const UpdateRule& updateRuleNamed(const std::string& method);

/// The logarithm of a factor from 0 to 1, kept finite: 0 times it must be 0.
double logOfShare(double share);

}  // namespace paddle
