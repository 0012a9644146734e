// Two ways round a softmax over very many classes: a tree of decisions, and telling data from
// noise.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "gserver/layers/activations.h"
#include "gserver/layers/cost/sampled_cost.h"
#include "gserver/layers/elementwise.h"

namespace paddle {
namespace {

using E = const Expr&;

/// The classes are the leaves of a binary heap, and the units its inner nodes.
class HierarchicalSigmoid final : public SampledCost {
 public:
  static void infer(Inference& layer) {
    const int label = layer.inputCount() - 1;
    layer.expectIds(label);
    inferTables(layer, label, inferClasses(layer, label, 2) - 1);
  }

  explicit HierarchicalSigmoid(const Inference& layer)
      : SampledCost(
            layer, [](E z, E isRight, E) { return logisticLoss(z, isRight); },
            [](E z, E isRight, E) { return logisticSlope(z, isRight); }) {}

  Reach reach() const override { return Reach::Row; }

 private:
  Questions questionsFor(const Argument& label, const Random& /*random*/) const override {
    checkIds(label.value, 0, classes() - 1);
    Questions path;
    for (const int64_t id : label.value.toVector<int64_t>()) {
      // The heap counts from 1, so a node's parent is its half.
      for (int64_t node = classes() + id; node > 1; node /= 2)
        path.ask(node / 2 - 1, node % 2 == 1);
      path.endRow();
    }
    return path;
  }
};

/// The distribution of noise classes; uniform if it lists no probabilities.
class Noise {
 public:
  static void check(const LayerConfig& config) {
    const auto& shares = config.neg_sampling_dist();
    if (shares.empty()) return;
    require(shares.size() == int64_t{config.num_classes()},
            "neg_sampling_dist has {} numbers; expected one for each of {} classes", shares.size(),
            config.num_classes());
    const double least = *std::ranges::min_element(shares);
    require(least >= 0, "neg_sampling_dist holds {}; expected probabilities", least);
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    require(std::abs(total - 1) <= 1e-5, "neg_sampling_dist sums to {}; expected 1", total);
  }

  explicit Noise(const LayerConfig& config)
      : classes_(config.num_classes()),
        shares_(config.neg_sampling_dist().begin(), config.neg_sampling_dist().end()) {
    std::partial_sum(shares_.begin(), shares_.end(), std::back_inserter(totals_));
  }

  double shareOf(int64_t id) const {
    return shares_.empty() ? 1.0 / double(classes_) : shares_[id];
  }

  int64_t draw(const Random& random, uint64_t index) const {
    if (shares_.empty()) return static_cast<int64_t>(random.below(classes_, index));
    constexpr uint64_t kSteps = uint64_t{1} << 48;  // a float's 2^24 would miss rare classes
    const double point = totals_.back() * double(random.below(kSteps, index)) / kSteps;
    return std::ranges::upper_bound(totals_, point) - totals_.begin();
  }

 private:
  int64_t classes_;
  std::vector<double> shares_;
  std::vector<double> totals_;
};

ElementwiseRule activationOf(const LayerConfig& config) {
  const LayerPtr step = activationNamed(config.active_type());
  if (!step) return ElementwiseRule::identity();
  const auto* elementwise = dynamic_cast<const Elementwise*>(step.get());
  require(elementwise != nullptr,
          "active_type is '{}'; expected one that takes each value alone, such as sigmoid",
          config.active_type());
  return elementwise->rule();
}

/// A question's prior is how often its class is expected among the row's noise.
class NoiseContrast final : public SampledCost {
 public:
  static void infer(Inference& layer) {
    const LayerConfig& config = layer.config;
    const int label = layer.inputCount() - (endsInWeight(layer) ? 2 : 1);
    require(layer.inputs[label].kind != ValueShape::Kind::Dense,
            "input '{}' holds dense values; expected ids or sparse rows", layer.inputName(label));
    layer.accepts[label].sparse = true;
    inferTables(layer, label, inferClasses(layer, label, 1));
    require(config.num_neg_samples() >= 1 && config.num_neg_samples() <= kMostDraws,
            "num_neg_samples is {}; expected 1 to {}", config.num_neg_samples(), kMostDraws);
    Noise::check(config);
    require(config.has_active_type(), "it has no active_type; expected one such as sigmoid");
    activationOf(config);
  }

  explicit NoiseContrast(const Inference& layer)
      : NoiseContrast(layer, activationOf(layer.config)) {}

 private:
  static constexpr int kMostDraws = 1'000'000;

  NoiseContrast(const Inference& layer, const ElementwiseRule& activation)
      : SampledCost(
            layer,
            [&](E z, E isTrue, E prior) {
              const Expr p = activation.value({z});
              return log((p + prior) / ifPositive(isTrue, p, prior));
            },
            [&](E z, E isTrue, E prior) {
              const Expr p = activation.value({z});
              return activation.gradients({z}, p,
                                          ifPositive(isTrue, -prior / p, 1) / (p + prior))[0];
            }),
        name_(layer.config.name()),
        draws_(layer.config.num_neg_samples()),
        noise_(layer.config) {}

  /// A complete config names a parameter for just the features. In a short one, a last input of
  /// size 1 is the weight if the one before it can be a label.
  static bool endsInWeight(const Inference& layer) {
    const int last = layer.inputCount() - 1;
    const auto isFeature = [&](int i) { return layer.config.inputs(i).has_input_parameter_name(); };
    return last >= 2 && layer.inputs[last].size == 1 && !isFeature(last - 1) &&
           (isFeature(last - 2) || layer.inputs[last - 1].kind != ValueShape::Kind::Dense);
  }

  Questions questionsFor(const Argument& label, const Random& random) const override {
    const auto ids = (label.sparse ? label.sparse.columns : label.value).toVector<int64_t>();
    // The batches of a test all get the same stream, so their labels set them apart.
    Random stream = random.fork(name_);
    for (const int64_t id : ids) stream = stream.fork(static_cast<uint64_t>(id));

    Questions questions;
    const auto ask = [&](int64_t id, bool isTrue) {
      const auto prior = static_cast<float>(double(draws_) * noise_.shareOf(id));
      if (prior > 0) questions.ask(id, isTrue, prior);
    };
    for (int64_t row = 0, entry = 0; row < label.rows(); ++row) {
      const int64_t end = label.sparse ? label.sparse.entries.offsets()[row + 1] : row + 1;
      for (; entry < end; ++entry) {
        require(ids[entry] >= 0 && ids[entry] < classes(),
                "row {} of the batch has the id {}; expected 0 to {}", row, ids[entry],
                classes() - 1);
        ask(ids[entry], true);
      }
      for (int64_t i = 0; i < draws_; ++i) ask(noise_.draw(stream, row * draws_ + i), false);
      questions.endRow();
    }
    return questions;
  }

  std::string name_;
  int64_t draws_;
  Noise noise_;
};

template <class Step>
ValueId lowerSampled(const Inference& layer, Lowering& graph) {
  return SampledCost::add(std::make_shared<Step>(layer), layer, graph);
}

const bool kTreeRegistered = registerLayer({
    .name = "hsigmoid",
    .help = "Inputs: one or more features, then ids. The C = `num_classes` classes (by default the "
            "label's size) are the leaves of a binary heap. Each of its C - 1 inner nodes has a "
            "bias and a row of each feature's weight, and their sigmoid is the probability of its "
            "right child. The cost is -ln of the probability of the path to the label. "
            "In training the features get their gradient through the weights as just updated.",
    .fewestInputs = 2,
    .mostInputs = kAnyNumber,
    .fields = {"coeff", "num_classes"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .role = LayerType::Role::Cost,
    .infer = HierarchicalSigmoid::infer,
    .lower = lowerSampled<HierarchicalSigmoid>,
});

const bool kNoiseRegistered = registerLayer({
    .name = "nce",
    .help = "Noise-contrastive estimation. Inputs: one or more features, the true classes (ids or "
            "sparse rows), and perhaps a weight. Each of `num_classes` (by default the label's "
            "size) has a bias and a row of each feature's weight, which give it p through "
            "`active_type`, usually sigmoid. Each row, in tests too, draws k = `num_neg_samples` "
            "(10, and a million at most) noise classes from q = `neg_sampling_dist` (uniform). A "
            "true class costs ln(1 + k q / p), and a noise class ln(1 + p / (k q)). "
            "In training the features get their gradient through the weights as just updated.",
    .fewestInputs = 2,
    .mostInputs = kAnyNumber,
    .fields = {"coeff", "num_classes", "num_neg_samples", "neg_sampling_dist", "active_type"},
    .bias = LayerType::Bias::ByDefault,
    .addsOwnBias = true,
    .role = LayerType::Role::Cost,
    .infer = NoiseContrast::infer,
    .lower = lowerSampled<NoiseContrast>,
});

}  // namespace
}  // namespace paddle
