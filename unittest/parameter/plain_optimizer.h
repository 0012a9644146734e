#pragma once

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <utility>

#include "math/tensor.h"
#include "proto/parameter_config.pb.h"
#include "proto/trainer_config.pb.h"

namespace paddle::test {

/// The formulas of docs/optimizers.md and docs/sparse.md for one element, in double precision.
struct PlainOptimizer {
  void startBatch(double scheduledRate) {
    ++t, ++d, ++owed, ++owedWeightDecay;
    r = scheduledRate * own.learning_rate();
  }

  void step(double g, double rowMeanSquare) {
    if (method() == "ftrl") return ftrlStep(g);
    const double change = isAdam()                        ? adamChange(g)
                          : method() == "rowwise_adagrad" ? rowWiseChange(g, rowMeanSquare)
                                                          : momentumChange(g);
    settleWeightDecay();
    w += change;
    d = 0;
    hasStepped = true;
    if (own.num_batches_regularization() == 1) settle();
  }

  void settleWeightDecay() {
    const double strength = own.has_weight_decay() ? own.weight_decay() : global.weight_decay();
    w *= std::pow(1 - r * strength, std::exchange(owedWeightDecay, 0));
  }

  void settle() {
    if (method() == "ftrl") return;
    settleWeightDecay();
    const double s = std::exchange(owed, 0) * r * (isAdaptive() && !hasStepped ? 0 : q);
    if (!isDecaySeparate()) return;
    w = std::copysign(std::max(std::abs(w) - s * own.decay_rate_l1(), 0.0), w);
    w /= 1 + s * own.decay_rate();
  }

  const std::string& method() const {
    return own.has_learning_method() ? own.learning_method() : global.learning_method();
  }

  bool isAdam() const { return method().starts_with("adam"); }
  bool hasNoMomentum() const { return isAdam() || method() == "rowwise_adagrad"; }
  bool isAdaptive() const { return !hasNoMomentum() && !method().ends_with("momentum"); }

  bool isDecaySeparate() const {
    return hasNoMomentum() || own.decay_rate_l1() > 0 || own.num_batches_regularization() > 1 ||
           own.sparse_update();
  }

  void ftrlStep(double g) {
    if (g == 0 || r == 0) return;
    f += g - (std::sqrt(v + g * g) - std::sqrt(v)) / r * w;
    v += g * g;
    w = -std::copysign(std::max(std::abs(f) - own.decay_rate_l1(), 0.0), f) /
        ((global.ftrl_beta() + std::sqrt(v)) / r + own.decay_rate());
  }

  double rowWiseChange(double g, double rowMeanSquare) {
    return -r * g / std::sqrt((v += rowMeanSquare) + global.ada_epsilon());
  }

  double adamChange(double g) {
    const double b1 = global.adam_beta1();
    const double b2 = global.adam_beta2();
    m = b1 * m + (1 - b1) * g;
    if (method() == "adamax") {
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
    double missed = 0;
    for (int i = 1; method() == "sparse_momentum" && i < d; ++i) missed += m *= mu;
    const double dampening = method() == "torch_momentum" && t > 1 ? 1 - mu : 1;
    const double l2 = isDecaySeparate() ? 0 : own.decay_rate();
    m = mu * m - r * q * dampening * (g + l2 * w);
    return missed + m;
  }

  double rateFactor(double g) {
    const double rho = global.ada_rou();
    const double eps = global.ada_epsilon();
    if (!isAdaptive()) return 1;
    if (method() == "adagrad") return 1 / std::sqrt((v += g * g) + eps);
    if (method() == "adadelta") {
      v = rho * v + (1 - rho) * g * g;
      const double factor = std::sqrt((f + eps) / (v + eps));
      f = rho * f + (1 - rho) * factor * g * factor * g;
      return factor;
    }
    v = hasStepped ? std::pow(rho, d) * v + (1 - rho) * g * g : g * g;
    if (method() == "decayed_adagrad") return 1 / std::sqrt(v + eps);
    f = std::pow(rho, d) * f + (1 - rho) * g;
    return 1 / std::sqrt(v - f * f + eps);
  }

  const OptimizationConfig& global;
  const ParameterConfig& own;
  double w;
  double m = 0, v = 0, f = 0, q = 1, r = 0;
  int t = 0, d = 0, owed = 0, owedWeightDecay = 0;
  bool hasStepped = false;
};

/// The same for a whole parameter.
class PlainParameter {
 public:
  PlainParameter(const OptimizationConfig& global, const ParameterConfig& own, const Tensor& start)
      : own_(own),
        width_(start.cols()),
        bound_(own.gradient_clipping_threshold() > 0 ? own.gradient_clipping_threshold()
                                                     : global.gradient_clipping_threshold()) {
    for (const float w : start.toVector<float>()) elements_.push_back({global, own, w});
  }

  void update(std::vector<float> gradient, double scheduledRate, int batchInPass,
              const std::set<int64_t>& idleRows = {}) {
    for (float& g : gradient) g = bound_ > 0 ? std::clamp(g, -bound_, bound_) : g;
    for (int64_t i = 0; i < std::ssize(elements_); ++i) {
      elements_[i].startBatch(scheduledRate);
      if (own_.sparse_update() && idleRows.contains(i / width_)) continue;
      double squares = 0;
      for (const double g : std::span(gradient).subspan(i - i % width_, width_)) squares += g * g;
      elements_[i].step(gradient[i], squares / width_);
    }
    const int period = own_.num_batches_regularization();
    if (period > 1 && batchInPass % period == 0) settle();
  }

  void settle() {
    for (PlainOptimizer& element : elements_) element.settle();
  }

  Tensor values() const {
    std::vector<float> values;
    values.reserve(elements_.size());
    for (const PlainOptimizer& element : elements_) values.push_back(static_cast<float>(element.w));
    return Tensor::of(values);
  }

 private:
  const ParameterConfig& own_;
  int64_t width_;
  float bound_;
  std::vector<PlainOptimizer> elements_;
};

}  // namespace paddle::test
