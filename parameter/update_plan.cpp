#include "parameter/update_plan.h"

#include <algorithm>

#include "parameter/update_rule.h"
#include "proto/parameter_config.pb.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

using namespace update_tensor;

/// The rule's latest rate factor, kept for a catch-up.
constexpr const char* kRateFactor = "rate_factor";

Expr usableGradient(UpdateBuilder& update, const UpdateSettings& settings) {
  Expr gradient = update.read(kGradient);
  if (settings.sparsityRatio) {
    update.dependsOn("sparsity_ratio", *settings.sparsityRatio);
    gradient = gradient * update.read(kMask);
  }
  const double bound = settings.clipThreshold;
  return bound > 0 ? clamp(gradient, -bound, bound) : gradient;
}

Expr withWeightDecay(UpdateBuilder& update, double weightDecay, const Expr& value) {
  if (weightDecay == 0) return value;
  return update.scalar([=](const Tick& tick) { return -tick.rate * weightDecay; }) * value + value;
}

/// Shrinks towards 0 by L1, then divides for L2. With no steps to settle it changes no bit.
Expr withSeparateDecay(UpdateBuilder& update, const UpdateSettings& settings, const Step& step) {
  const auto owed = [&](double strength) {
    const Expr amount =
        update.scalar([=](const Tick& tick) { return tick.decaySteps * tick.rate * strength; });
    return step.rateFactor ? amount * *step.rateFactor : amount;
  };
  Expr value = step.value;
  if (settings.l1 > 0) value = value - clamp(value, owed(-settings.l1), owed(settings.l1));
  const double l2 = settings.separateL2;
  if (l2 == 0) return value;
  if (step.rateFactor) return value / (owed(l2) + 1);
  return value * update.scalar(
                     [=](const Tick& tick) { return 1 / (1 + tick.decaySteps * tick.rate * l2); });
}

bool delaysDecay(const UpdateSettings& settings) {
  return settings.hasSeparateDecay() && settings.decayPeriod > 1;
}

UpdateFormula compileStep(const OptimizationConfig& global, const UpdateSettings& settings) {
  UpdateBuilder update;
  const Expr old = update.read(kValue);
  const Expr gradient = usableGradient(update, settings);
  const RuleInput input{
      .update = update,
      .config = global,
      .momentum = settings.momentum,
      .value = withWeightDecay(update, settings.weightDecay, old),
      .gradient = gradient,
      .gradientWithL2 = settings.l2InStep > 0 ? settings.l2InStep * old + gradient : gradient};
  const Step step = updateRules().get(global.learning_method()).step(input);
  if (step.rateFactor && delaysDecay(settings)) update.write(kRateFactor, *step.rateFactor);
  const Expr value = update.write(kValue, withSeparateDecay(update, settings, step));
  if (settings.isAveraged) update.write(kRecentSum, update.read(kRecentSum) + value);
  return UpdateFormula(std::move(update));
}

UpdateFormula compileCatchUp(const UpdateSettings& settings, const UpdateFormula& step) {
  UpdateBuilder update;
  Step latest{update.read(kValue)};
  if (std::ranges::count(step.tensorNames(), kRateFactor) > 0) {
    latest.rateFactor = update.read(kRateFactor);
  }
  update.write(kValue, withSeparateDecay(update, settings, latest));
  return UpdateFormula(std::move(update));
}

}  // namespace

UpdateSettings::UpdateSettings(const OptimizationConfig& global, const ParameterConfig& own)
    : momentum(own.momentum()),
      l1(own.decay_rate_l1()),
      weightDecay(own.has_weight_decay() ? own.weight_decay() : global.weight_decay()),
      decayPeriod(own.num_batches_regularization()),
      clipThreshold(own.gradient_clipping_threshold() > 0 ? own.gradient_clipping_threshold()
                                                          : global.gradient_clipping_threshold()),
      isAveraged(global.average_window() > 0) {
  const bool isL2Separate = l1 > 0 || decayPeriod > 1 || own.sparse_update() ||
                            !updateRules().get(global.learning_method()).takesMomentumAndL2;
  (isL2Separate ? separateL2 : l2InStep) = own.decay_rate();
  for (const auto& hook : own.update_hooks()) {
    sparsityRatio = std::max(sparsityRatio.value_or(0), hook.sparsity_ratio());
  }
}

UpdatePlan::UpdatePlan(const OptimizationConfig& global, const ParameterConfig& own)
    : settings(global, own), step(compileStep(global, settings)) {
  if (delaysDecay(settings)) catchUp = compileCatchUp(settings, step);
}

}  // namespace paddle
