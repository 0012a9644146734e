// The update rules of PaddlePaddle Fluid. They differ from v0.11's in where epsilon and the rate
// enter, and in that L1 and L2 are terms of the gradient. Their momentum is `adam_beta1`.

#include <cmath>

#include "parameter/update_rule.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

Expr rate(const RuleInput& in) {
  return in.update.scalar([](const Tick& tick) { return tick.rate; });
}

Expr withMomentum(const RuleInput& in, const Expr& term) {
  const double mu = in.config.adam_beta1();
  return mu == 0 ? term : in.update.write("velocity", mu * in.update.read("velocity") + term);
}

Expr keptMean(const RuleInput& in, const std::string& state, double kept, const Expr& sample) {
  return in.update.write(state, kept * in.update.read(state) + (1 - kept) * sample);
}

Expr meanSquare(const RuleInput& in) {
  return keptMean(in, "mean_square", in.config.ada_rou(), square(in.gradient));
}

Step overRootOf(const RuleInput& in, const Expr& squares) {
  return {in.value - rate(in) * in.gradient / (sqrt(squares) + in.config.ada_epsilon())};
}

Step overDeviation(const RuleInput& in, const Expr& variance) {
  const Expr change = rate(in) * in.gradient / sqrt(variance + in.config.ada_epsilon());
  return {in.value - withMomentum(in, change)};
}

Step sgd(const RuleInput& in) { return {in.value - rate(in) * in.gradient}; }

Step fluidMomentum(const RuleInput& in) {
  return {in.value - rate(in) * withMomentum(in, in.gradient)};
}

Step fluidNesterov(const RuleInput& in) {
  const Expr ahead = in.config.adam_beta1() * withMomentum(in, in.gradient);
  return {in.value - rate(in) * (in.gradient + ahead)};
}

Step fluidAdagrad(const RuleInput& in) {
  const Expr sum = square(in.gradient) + in.update.read("sum_of_squares");
  return overRootOf(in, in.update.write("sum_of_squares", sum));
}

Step fluidDecayedAdagrad(const RuleInput& in) { return overRootOf(in, meanSquare(in)); }

Step fluidRmsprop(const RuleInput& in) { return overDeviation(in, meanSquare(in)); }

Step fluidCenteredRmsprop(const RuleInput& in) {
  const Expr squares = meanSquare(in);
  const Expr mean = keptMean(in, "mean", in.config.ada_rou(), in.gradient);
  return overDeviation(in, max(squares - square(mean), 0));  // rounding can take it below 0
}

Step fluidAdadelta(const RuleInput& in) { return updateRules().get("adadelta").step(in); }

Step fluidAdam(const RuleInput& in) { return updateRules().get("adam").step(in); }

Step fluidAdamax(const RuleInput& in) {
  const double beta1 = in.config.adam_beta1();
  const Expr first = keptMean(in, "first_moment", beta1, in.gradient);
  const Expr faded = in.config.adam_beta2() * in.update.read("peak") + in.config.adam_epsilon();
  const Expr peak = in.update.write("peak", max(abs(in.gradient), faded));
  const Expr corrected = in.update.scalar(
      [beta1](const Tick& tick) { return tick.rate / (1 - std::pow(beta1, tick.batch)); });
  return {in.value - corrected * (first / peak)};
}

template <Step (*kStep)(const RuleInput&)>
Step regularised(const RuleInput& given) {
  RuleInput in = given;
  if (in.l2 > 0) in.gradient = in.gradient + in.l2 * in.value;
  if (in.l1 > 0) in.gradient = in.gradient + in.l1 * (greater(in.value, 0) - greater(0, in.value));
  in.gradientWithL2 = in.gradient;
  return kStep(in);
}

Registry<UpdateRule> fluidRules() {
  Registry<UpdateRule> rules("learning_method");
  const auto add = [&](const std::string& name, UpdateRule rule) {
    rule.takesMomentumAndL2 = false;
    rule.regularisesItself = rule.addsDecayToGradient = true;
    rules.add("fluid_" + name, std::move(rule));
  };
  add("sgd", {.step = regularised<sgd>, .restsWithoutGradient = true});
  add("momentum", {regularised<fluidMomentum>, {"adam_beta1"}});
  add("nesterov", {regularised<fluidNesterov>, {"adam_beta1"}});
  add("adagrad", {.step = regularised<fluidAdagrad>,
                  .settings = {"ada_epsilon"},
                  .restsWithoutGradient = true});
  add("decayed_adagrad", {regularised<fluidDecayedAdagrad>, {"ada_rou", "ada_epsilon"}});
  add("rmsprop", {regularised<fluidRmsprop>, {"ada_rou", "ada_epsilon", "adam_beta1"}});
  add("centered_rmsprop",
      {regularised<fluidCenteredRmsprop>, {"ada_rou", "ada_epsilon", "adam_beta1"}});
  add("adadelta", {regularised<fluidAdadelta>, {"ada_rou", "ada_epsilon"}});
  add("adam", {regularised<fluidAdam>, {"adam_beta1", "adam_beta2", "adam_epsilon"}});
  add("adamax", {regularised<fluidAdamax>, {"adam_beta1", "adam_beta2", "adam_epsilon"}});
  return rules;
}

}  // namespace

const UpdateRule& updateRuleNamed(const std::string& method) {
  static const Registry<UpdateRule> kOfFluid = fluidRules();
  return (method.starts_with("fluid_") ? kOfFluid : updateRules()).get(method);
}

}  // namespace paddle
