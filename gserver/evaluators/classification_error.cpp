#include "gserver/evaluators/ratio_evaluator.h"
#include "math/primitives.h"
#include "utils/error.h"

namespace paddle {
namespace {

using E = const Expr&;

/// The weighted mean of each row's error: with an id for a label, whether it misses the `top_k`
/// largest columns; with a dense label, how many columns are on the wrong side of the threshold.
class ClassificationError final : public RatioEvaluator {
 public:
  explicit ClassificationError(const EvaluatorConfig& config) : RatioEvaluator(config) {
    require(config.input_layers_size() == 2 || config.input_layers_size() == 3,
            "it has {} input_layers; expected a prediction, a label and perhaps a weight",
            config.input_layers_size());
    require(config.top_k() >= 1, "top_k is {}; expected 1 or more", config.top_k());
  }

  std::string report() const override {
    if (config().top_k() == 1) return RatioEvaluator::report();
    return fmt::format(" top_{}_error={:g}", config().top_k(), value());
  }

 private:
  enum Input { kPrediction, kLabel, kWeight };

  std::array<double, 2> measure(const Arguments& inputs) const override {
    static const Formula kWeighted = Formula::of([](E error, E weight) { return error * weight; });
    const Tensor errors = errorsOf(dense(inputs, kPrediction), inputs);
    if (inputs.size() <= kWeight) return {sumOf(errors), static_cast<double>(errors.rows())};
    const Tensor& weights = dense(inputs, kWeight, 1);
    map(kWeighted, {errors, weights}, {errors});
    return {sumOf(errors), sumOf(weights)};
  }

  Tensor errorsOf(const Tensor& prediction, const Arguments& inputs) const {
    static const Formula kMissed = Formula::of([](E rank, E last) { return greater(rank, last); });
    static const Formula kDiffers = Formula::of([](E guess, E label, E threshold) {
      return abs(greater(guess, threshold) - greater(label, threshold));
    });
    if (inputs[kLabel].holdsIds()) {
      Tensor ranks = rankOfColumns(prediction, inputs[kLabel].value);
      map(kMissed, {ranks, static_cast<float>(config().top_k() - 1)}, {ranks});
      return ranks;
    }
    Tensor counts = Tensor::empty(prediction.device(), {prediction.rows(), 1});
    map(kDiffers,
        {prediction, dense(inputs, kLabel, prediction.cols()),
         static_cast<float>(config().classification_threshold())},
        {sumPerRow(counts)});
    return counts;
  }

  /// A `width` of 0 allows any.
  const Tensor& dense(const Arguments& inputs, Input which, int64_t width = 0) const {
    const std::string& name = config().input_layers(which);
    const Tensor& value = inputs[which].value;
    require(!inputs[which].holdsIds(), "input '{}' holds ids; expected dense values", name);
    require(width == 0 || value.cols() == width, "input '{}' has size {}; expected {}", name,
            value.cols(), width);
    return value;
  }
};

const bool kRegistered = registerEvaluator(
    "classification_error", [](const EvaluatorConfig& config) -> std::unique_ptr<Evaluator> {
      return std::make_unique<ClassificationError>(config);
    });

}  // namespace
}  // namespace paddle
