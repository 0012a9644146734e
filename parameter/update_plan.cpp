#include "parameter/update_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "parameter/row_average.h"
#include "parameter/update_rule.h"
#include "proto/parameter_config.pb.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

using namespace update_tensor;

/// The rule's latest rate factor, kept for a catch-up.
constexpr const char* kRateFactor = "rate_factor";

/// The parts of one formula, in the order in which they act.
class Stages {
 public:
  Stages(const UpdateSettings& settings, Stepped stepped)
      : settings_(settings), isSparse_(stepped == Stepped::TouchedRows) {}

  bool delaysSeparateDecay() const {
    return settings_.hasSeparateDecay() && (isSparse_ || settings_.decayPeriod > 1);
  }

  bool delaysWeightDecay() const { return isSparse_ && settings_.weightDecay > 0; }

  UpdateFormula step(const OptimizationConfig& global, const ParameterConfig& own) && {
    const Expr old = update_.read(kValue);
    const Expr gradient = usableGradient();
    const double l2 = settings_.l2InStep;
    const Step step = updateRuleNamed(settings_.method)
                          .step({.update = update_,
                                 .config = global,
                                 .momentum = settings_.momentum,
                                 .value = withWeightDecay(old),
                                 .gradient = gradient,
                                 .gradientWithL2 = l2 > 0 ? l2 * old + gradient : gradient,
                                 .l1 = own.decay_rate_l1(),
                                 .l2 = own.decay_rate(),
                                 .isSparse = isSparse_});
    if (step.rateFactor && delaysSeparateDecay()) update_.write(kRateFactor, *step.rateFactor);
    const bool waitsForCatchUp = isSparse_ && settings_.decayPeriod > 1;
    const Expr value = store(waitsForCatchUp ? step.value : withSeparateDecay(step));
    if (settings_.isAveraged && !isSparse_) {
      update_.write(kRecentSum, update_.read(kRecentSum) + value);
    }
    return UpdateFormula(std::move(update_));
  }

  UpdateFormula catchUp(const UpdateFormula& step) && {
    Step latest{update_.read(kValue)};
    if (delaysWeightDecay()) latest.value = withWeightDecay(latest.value);
    if (step.tensorWidths(1).contains(kRateFactor)) latest.rateFactor = update_.read(kRateFactor);
    store(withSeparateDecay(latest));
    return UpdateFormula(std::move(update_));
  }

 private:
  Expr usableGradient() {
    Expr gradient = update_.read(kGradient);
    if (settings_.sparsityRatio) {
      update_.dependsOn("sparsity_ratio", *settings_.sparsityRatio);
      gradient = gradient * update_.read(kMask);
    }
    const double bound = settings_.clipThreshold;
    return bound > 0 ? clamp(gradient, -bound, bound) : gradient;
  }

  Expr batchesOwedByRow() { return update_.age(kDecayStamp, &Tick::batch); }

  Expr withWeightDecay(const Expr& value) {
    const double strength = settings_.weightDecay;
    if (strength == 0) return value;
    if (!isSparse_) {
      return update_.scalar([=](const Tick& tick) { return -tick.rate * strength; }) * value +
             value;
    }
    const Expr logOfFactor =
        update_.scalar([=](const Tick& tick) { return logOfShare(1 - tick.rate * strength); });
    return value * exp(batchesOwedByRow() * logOfFactor);
  }

  /// Shrinks towards 0 by L1, then divides for L2. With no steps to settle it changes no bit.
  Expr withSeparateDecay(const Step& step) {
    const bool isOwedByRow = isSparse_ && settings_.decayPeriod == 1;
    const auto owed = [&](double strength) {
      Expr amount = update_.scalar([=](const Tick& tick) {
        return (isOwedByRow ? 1 : tick.decaySteps) * tick.rate * strength;
      });
      if (isOwedByRow) amount = amount * batchesOwedByRow();
      return step.rateFactor ? amount * *step.rateFactor : amount;
    };
    Expr value = step.value;
    if (settings_.l1 > 0) value = value - clamp(value, owed(-settings_.l1), owed(settings_.l1));
    const double l2 = settings_.separateL2;
    if (l2 == 0) return value;
    if (step.rateFactor || isOwedByRow) return value / (owed(l2) + 1);
    return value * update_.scalar([=](const Tick& tick) {
      return 1 / (1 + tick.decaySteps * tick.rate * l2);
    });
  }

  Expr store(const Expr& value) {
    update_.write(kValue, value);
    if (settings_.isAveraged && isSparse_)
      noteChangeForAverage(update_, update_.read(kValue), value);
    return value;
  }

  const UpdateSettings& settings_;
  bool isSparse_;
  UpdateBuilder update_;
};

}  // namespace

const std::string& learningMethodOf(const OptimizationConfig& global, const ParameterConfig& own) {
  return own.has_learning_method() ? own.learning_method() : global.learning_method();
}

UpdateSettings::UpdateSettings(const OptimizationConfig& global, const ParameterConfig& own)
    : method(learningMethodOf(global, own)),
      hasOwnMethod(method != global.learning_method()),
      momentum(own.momentum()),
      decayPeriod(own.num_batches_regularization()),
      clipThreshold(own.gradient_clipping_threshold() > 0 ? own.gradient_clipping_threshold()
                                                          : global.gradient_clipping_threshold()),
      isAveraged(global.average_window() > 0) {
  for (const auto& hook : own.update_hooks()) {
    sparsityRatio = std::max(sparsityRatio.value_or(0), hook.sparsity_ratio());
  }
  const UpdateRule& rule = updateRuleNamed(method);
  if (!rule.takesMomentumAndL2) momentum = 0;
  hasDecayInGradient = rule.addsDecayToGradient && own.decay_rate() + own.decay_rate_l1() > 0;
  if (rule.regularisesItself) return;
  l1 = own.decay_rate_l1();
  weightDecay = own.has_weight_decay() ? own.weight_decay() : global.weight_decay();
  const bool isL2Separate =
      l1 > 0 || decayPeriod > 1 || own.sparse_update() || !rule.takesMomentumAndL2;
  (isL2Separate ? separateL2 : l2InStep) = own.decay_rate();
}

UpdatePlan::UpdatePlan(const OptimizationConfig& global, const ParameterConfig& own,
                       Stepped stepped)
    : settings(global, own), stepped(stepped), step(Stages(settings, stepped).step(global, own)) {
  Stages stages(settings, stepped);
  if (stages.delaysSeparateDecay() || stages.delaysWeightDecay()) {
    catchUp = std::move(stages).catchUp(step);
  }
}

bool UpdatePlan::unusedRowsRest() const {
  return !settings.hasSeparateDecay() && settings.l2InStep == 0 && settings.weightDecay == 0 &&
         !settings.hasDecayInGradient && !settings.isAveraged;
}

bool UpdatePlan::idleRowsRest() const {
  return unusedRowsRest() && settings.momentum == 0 &&
         updateRuleNamed(settings.method).restsWithoutGradient;
}

std::string UpdatePlan::describeState(int64_t values) const {
  std::string words = fmt::format("{} values", values);
  for (const auto& [name, width] : step.tensorWidths(1)) {
    if (name != kValue) words += ", " + name;
  }
  for (const auto& [setting, value] : step.dependencies()) {
    words += fmt::format(", {}={}", setting, value);
  }
  if (settings.hasOwnMethod) words += ", learning_method=" + settings.method;
  if (stepped == Stepped::TouchedRows && !idleRowsRest()) words += ", sparse_update";
  return words;
}

}  // namespace paddle
