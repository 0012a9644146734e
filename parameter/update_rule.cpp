#include "parameter/update_rule.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "proto/trainer_config.pb.h"

namespace paddle {
namespace {

/// Moves by `signedRate` times the gradient, through a velocity if there is momentum.
Expr descend(const RuleInput& in, const Expr& signedRate) {
  const Expr change = signedRate * in.gradientWithL2;
  if (in.momentum == 0) return in.value + change;
  return in.value + in.update.write("velocity", in.momentum * in.update.read("velocity") + change);
}

Expr minusRate(const RuleInput& in) {
  return in.update.scalar([](const Tick& tick) { return -tick.rate; });
}

Step adaptiveStep(const RuleInput& in, const Expr& rateFactor) {
  return {descend(in, minusRate(in) * rateFactor), rateFactor};
}

Expr inverseRoot(const RuleInput& in, const Expr& squares) {
  return 1 / sqrt(squares + in.config.ada_epsilon());
}

/// state = keep * state + term. Returns the new state.
Expr accumulate(const RuleInput& in, const std::string& state, const Expr& keep, const Expr& term) {
  return in.update.write(state, keep * in.update.read(state) + term);
}

Expr movingMean(const RuleInput& in, const std::string& state, const Expr& sample) {
  const double rho = in.config.ada_rou();
  return accumulate(in, state, rho, (1 - rho) * sample);
}

/// For sparse updates: 1 if the batch before touched the row too; the batch's number if none did.
Expr batchesSinceStep(const RuleInput& in) { return in.update.age("last_step", &Tick::batch); }

/// What is left of a moving mean, if it fades also in the batches that give its row no step.
Expr fading(const RuleInput& in) {
  const double rho = in.config.ada_rou();
  return in.isSparse ? exp(batchesSinceStep(in) * logOfShare(rho)) : Expr(rho);
}

/// A moving mean of the squared gradient that starts from the first sample instead of from 0.
Expr seededMeanSquare(const RuleInput& in) {
  const double rho = in.config.ada_rou();
  const auto weight = [&] {
    if (!in.isSparse) {
      return in.update.scalar([rho](const Tick& tick) { return tick.batch == 1 ? 1 : 1 - rho; });
    }
    const Expr batch = in.update.scalar([](const Tick& tick) { return tick.batch; });
    return ifPositive(batch - batchesSinceStep(in), 1 - rho, 1);
  };
  return accumulate(in, "mean_square", fading(in), weight() * square(in.gradient));
}

Step momentum(const RuleInput& in) { return {descend(in, minusRate(in))}; }

Step torchMomentum(const RuleInput& in) {
  return {descend(in, in.update.scalar([dampening = 1 - in.momentum](const Tick& tick) {
    return -tick.rate * (tick.batch == 1 ? 1 : dampening);
  }))};
}

/// First makes up for the steps that a row has missed.
Step sparseMomentum(const RuleInput& in) {
  const double mu = in.momentum;
  if (!in.isSparse || mu == 0) return momentum(in);
  const Expr velocity = in.update.read("velocity");
  const Expr kept = exp((batchesSinceStep(in) - 1) * logOfShare(mu));
  const Expr coasted = in.value + velocity * (1 - kept) * (mu / (1 - mu));
  return {coasted + accumulate(in, "velocity", mu * kept, minusRate(in) * in.gradientWithL2)};
}

Step adagrad(const RuleInput& in) {
  const Expr sum = square(in.gradient) + in.update.read("sum_of_squares");
  return adaptiveStep(in, inverseRoot(in, in.update.write("sum_of_squares", sum)));
}

Step rowWiseAdagrad(const RuleInput& in) {
  const Expr squares = in.update.addRowMean("row_sum_of_squares", square(in.gradient));
  return {in.value + minusRate(in) * inverseRoot(in, squares) * in.gradient};
}

/// FTRL-Proximal. An element that has no gradient, or no rate, stays as it is.
Step ftrl(const RuleInput& in) {
  const Expr inverseRate =
      in.update.scalar([](const Tick& tick) { return tick.rate > 0 ? 1 / tick.rate : 0; });
  const Expr gradient = ifPositive(inverseRate, in.gradient, 0);
  const Expr squares = in.update.read("sum_of_squares");
  const Expr root = sqrt(in.update.write("sum_of_squares", square(gradient) + squares));
  const Expr proximity = (root - sqrt(squares)) * inverseRate;
  const Expr linear =
      in.update.write("linear", in.update.read("linear") + (gradient - proximity * in.value));
  const Expr best = (clamp(linear, -in.l1, in.l1) - linear) /
                    ((root + in.config.ftrl_beta()) * inverseRate + in.l2);
  return {ifPositive(equal(gradient, 0), in.value, best)};
}

Step decayedAdagrad(const RuleInput& in) {
  return adaptiveStep(in, inverseRoot(in, seededMeanSquare(in)));
}

Step rmsprop(const RuleInput& in) {
  const Expr meanSquare = seededMeanSquare(in);
  const Expr mean = accumulate(in, "mean", fading(in), (1 - in.config.ada_rou()) * in.gradient);
  const Expr variance = meanSquare - square(mean);
  return adaptiveStep(in, inverseRoot(in, max(variance, 0)));  // rounding can take it below 0
}

Step adadelta(const RuleInput& in) {
  const double epsilon = in.config.ada_epsilon();
  const Expr meanSquare = movingMean(in, "mean_square", square(in.gradient));
  const Expr factor = sqrt((in.update.read("mean_square_step") + epsilon) / (meanSquare + epsilon));
  movingMean(in, "mean_square_step", square(factor * in.gradient));
  return adaptiveStep(in, factor);
}

// Adam and Adamax keep each moment divided by 1 - beta. That saves a product for each element; the
// factor comes back in the scalars.

/// Turns such a stored moment into the bias-corrected one.
double correction(double beta, const Tick& tick) {
  return (1 - beta) / (1 - std::pow(beta, tick.batch));
}

Expr firstMoment(const RuleInput& in) {
  in.update.dependsOn("adam_beta1", in.config.adam_beta1());
  return accumulate(in, "first_moment", in.config.adam_beta1(), in.gradient);
}

Step adam(const RuleInput& in) {
  const double beta1 = in.config.adam_beta1();
  const double beta2 = in.config.adam_beta2();
  in.update.dependsOn("adam_beta2", beta2);
  const Expr first = firstMoment(in);
  const Expr second = accumulate(in, "second_moment", beta2, square(in.gradient));
  const Expr signedRate = in.update.scalar([=](const Tick& tick) {
    return -tick.rate * correction(beta1, tick) / std::sqrt(correction(beta2, tick));
  });
  const double epsilon = in.config.adam_epsilon() / std::sqrt(1 - beta2);
  return {in.value + signedRate * (first / (sqrt(second) + epsilon))};
}

Step adamax(const RuleInput& in) {
  const Expr first = firstMoment(in);
  const Expr peak = in.update.write(
      "peak", max(abs(in.gradient), in.config.adam_beta2() * in.update.read("peak")));
  const Expr signedRate = in.update.scalar([beta1 = in.config.adam_beta1()](const Tick& tick) {
    return -tick.rate * correction(beta1, tick);
  });
  // An element that has had no gradient takes no step.
  const Expr divisor = ifPositive(peak, peak, std::numeric_limits<float>::infinity());
  return {in.value + signedRate * (first / divisor)};
}

}  // namespace

double logOfShare(double share) {
  return std::log(std::max<double>(share, std::numeric_limits<float>::min()));
}

const Registry<UpdateRule>& updateRules() {
  static const auto kRules = [] {
    Registry<UpdateRule> rules("learning_method");
    rules.add("momentum", {.step = momentum, .restsWithoutGradient = true});
    rules.add("sparse_momentum", {.step = sparseMomentum, .restsWithoutGradient = true});
    rules.add("torch_momentum", {.step = torchMomentum, .restsWithoutGradient = true});
    rules.add("adagrad",
              {.step = adagrad, .settings = {"ada_epsilon"}, .restsWithoutGradient = true});
    rules.add("rowwise_adagrad", {.step = rowWiseAdagrad,
                                  .settings = {"ada_epsilon"},
                                  .takesMomentumAndL2 = false,
                                  .restsWithoutGradient = true});
    rules.add("ftrl", {.step = ftrl,
                       .settings = {"ftrl_beta"},
                       .takesMomentumAndL2 = false,
                       .restsWithoutGradient = true,
                       .regularisesItself = true});
    rules.add("decayed_adagrad", {decayedAdagrad, {"ada_rou", "ada_epsilon"}});
    rules.add("rmsprop", {rmsprop, {"ada_rou", "ada_epsilon"}});
    rules.add("adadelta", {adadelta, {"ada_rou", "ada_epsilon"}});
    rules.add("adam", {.step = adam,
                       .settings = {"adam_beta1", "adam_beta2", "adam_epsilon"},
                       .takesMomentumAndL2 = false});
    rules.add(
        "adamax",
        {.step = adamax, .settings = {"adam_beta1", "adam_beta2"}, .takesMomentumAndL2 = false});
    return rules;
  }();
  return kRules;
}

}  // namespace paddle
