#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "proto/parameter_config.pb.h"
#include "proto/trainer_config.pb.h"

namespace paddle::test {

/// The formulas of docs/optimizers.md for one element, in double precision.
struct PlainOptimizer {
  void update(double g, double scheduledRate, int batchInPass) {
    ++t;
    r = scheduledRate * own.learning_rate();
    double c = own.gradient_clipping_threshold();
    if (c <= 0) c = global.gradient_clipping_threshold();
    if (c > 0) g = std::clamp(g, -c, c);
    const double change = isAdam() ? adamChange(g) : momentumChange(g);
    w *= 1 - r * (own.has_weight_decay() ? own.weight_decay() : global.weight_decay());
    w += change;
    ++owed;
    if (batchInPass % own.num_batches_regularization() == 0) settle();
  }

  void settle() {
    const double s = std::exchange(owed, 0) * r * q;
    if (!isDecaySeparate()) return;
    w = std::copysign(std::max(std::abs(w) - s * own.decay_rate_l1(), 0.0), w);
    w /= 1 + s * own.decay_rate();
  }

  bool isAdam() const { return global.learning_method().starts_with("adam"); }

  bool isDecaySeparate() const {
    return isAdam() || own.decay_rate_l1() > 0 || own.num_batches_regularization() > 1 ||
           own.sparse_update();
  }

  double adamChange(double g) {
    const double b1 = global.adam_beta1();
    const double b2 = global.adam_beta2();
    m = b1 * m + (1 - b1) * g;
    if (global.learning_method() == "adamax") {
      v = std::max(b2 * v, std::abs(g));
      return v == 0 ? 0 : -r / (1 - std::pow(b1, t)) * m / v;
    }
    v = b2 * v + (1 - b2) * g * g;
    return -r * std::sqrt(1 - std::pow(b2, t)) / (1 - std::pow(b1, t)) * m /
           (std::sqrt(v) + global.adam_epsilon());
  }

  double momentumChange(double g) {
    q = rateFactor(g);
    const double mu = own.momentum();
    const double dampening = global.learning_method() == "torch_momentum" && t > 1 ? 1 - mu : 1;
    const double l2 = isDecaySeparate() ? 0 : own.decay_rate();
    return m = mu * m - r * q * dampening * (g + l2 * w);
  }

  double rateFactor(double g) {
    const std::string& method = global.learning_method();
    const double rho = global.ada_rou();
    const double eps = global.ada_epsilon();
    if (method.ends_with("momentum")) return 1;
    if (method == "adagrad") return 1 / std::sqrt((v += g * g) + eps);
    v = t == 1 && method != "adadelta" ? g * g : rho * v + (1 - rho) * g * g;
    if (method == "decayed_adagrad") return 1 / std::sqrt(v + eps);
    if (method == "rmsprop") {
      f = rho * f + (1 - rho) * g;
      return 1 / std::sqrt(v - f * f + eps);
    }
    const double factor = std::sqrt((f + eps) / (v + eps));
    f = rho * f + (1 - rho) * factor * g * factor * g;
    return factor;
  }

  const OptimizationConfig& global;
  const ParameterConfig& own;
  double w;
  double m = 0, v = 0, f = 0, q = 1, r = 0;
  int t = 0, owed = 0;
};

}  // namespace paddle::test
