#include "gserver/evaluators/classification_error.h"

#include "gserver/evaluators/definition.h"
#include "math/primitives.h"
#include "utils/logging.h"

namespace paddle {
namespace {

using E = const Expr&;

enum Input { kPrediction, kLabel, kWeight };

Tensor missesOfIds(const Tensor& prediction, const EvaluatorInputs& inputs, int topK) {
  static const Formula kMissed = Formula::of([](E rank, E last) { return greater(rank, last); });
  const Tensor labels = Tensor::of(inputs.ids(kLabel, prediction.cols() - 1));
  Tensor ranks = rankOfColumns(prediction, labels.to(prediction.device()));
  map(kMissed, {ranks, static_cast<float>(topK - 1)}, {ranks});
  return ranks;
}

Tensor wrongColumns(const Tensor& prediction, const EvaluatorInputs& inputs, float threshold) {
  static const Formula kDiffers = Formula::of([](E guess, E label, E threshold) {
    return abs(greater(guess, threshold) - greater(label, threshold));
  });
  static const Formula kDiffersFromList = Formula::of([](E guess, E listed, E threshold) {
    return abs(greater(guess, threshold) + equal(guess, threshold) - greater(listed, 0));
  });
  static const Formula kShare = Formula::of([](E count, E width) { return count / width; });
  const int64_t width = prediction.cols();
  Tensor errors = Tensor::empty(prediction.device(), {prediction.rows(), 1});
  if (inputs[kLabel].sparse) {
    const Tensor listed = toDense(inputs.sparse(kLabel, width).with({}));
    map(kDiffersFromList, {prediction, listed, threshold}, {sumPerRow(errors)});
    map(kShare, {errors, static_cast<float>(width)}, {errors});
  } else {
    map(kDiffers, {prediction, inputs.dense(kLabel, width), threshold}, {sumPerRow(errors)});
  }
  return errors;
}

/// The weighted mean of the rows' errors.
class ClassificationError : public SummingEvaluator {
 public:
  explicit ClassificationError(const EvaluatorConfig& config) : SummingEvaluator(config) {
    require(config.top_k() >= 1, "top_k is {}; expected 1 or more", config.top_k());
  }

  std::string report() const override {
    if (config().top_k() == 1) return SummingEvaluator::report();
    return fmt::format(" top_{}_error={:g}", config().top_k(), figures().front().value);
  }

 private:
  Tensor condense(const EvaluatorInputs& inputs) const final {
    return classificationErrors(config(), inputs);
  }

  Sums measure(const EvaluatorInputs& inputs) const override {
    return weightedMean(inputs.lastColumn(kPrediction), inputs.weights(kWeight));
  }
};

/// The share of sequences that have any error.
class SequenceClassificationError final : public ClassificationError {
 public:
  using ClassificationError::ClassificationError;

 private:
  Sums measure(const EvaluatorInputs& inputs) const override {
    const std::vector<float> errors = inputs.lastColumn(kPrediction);
    const std::vector<float> weights = inputs.weights(kWeight);
    const std::span<const int64_t> offsets = inputs.offsets(kPrediction);
    double wrong = 0;
    for (size_t i = 1; i < offsets.size(); ++i) {
      double error = 0;
      for (int64_t row = offsets[i - 1]; row < offsets[i]; ++row) {
        error += errors[row] * weights[row];
      }
      if (error > 0) ++wrong;
    }
    return {wrong, static_cast<double>(offsets.size() - 1)};
  }
};

template <class Type>
bool registerErrorRate(const std::string& name) {
  return registerEvaluator({.name = name,
                            .inputs = "a prediction, a label and perhaps a weight",
                            .fewestInputs = 2,
                            .mostInputs = 3,
                            .fields = {"top_k", "classification_threshold"},
                            .make = construct<Type>});
}

const bool kClassificationErrorRegistered =
    registerErrorRate<ClassificationError>("classification_error") &&
    registerErrorRate<SequenceClassificationError>("seq_classification_error");

}  // namespace

Tensor classificationErrors(const EvaluatorConfig& config, const EvaluatorInputs& inputs) {
  inputs.expectEqualRows();
  const Tensor& prediction = inputs.dense(kPrediction);
  if (inputs[kLabel].holdsIds()) {
    warnIfThresholdIsSet(config);
    return missesOfIds(prediction, inputs, config.top_k());
  }
  if (config.top_k() != 1) {
    warnOnce(fmt::format("evaluator '{}': `top_k` has no effect unless the labels are ids",
                         config.name()));
  }
  return wrongColumns(prediction, inputs, static_cast<float>(config.classification_threshold()));
}

void warnIfThresholdIsSet(const EvaluatorConfig& config) {
  const double usual = EvaluatorConfig::default_instance().classification_threshold();
  if (config.classification_threshold() == usual) return;
  warnOnce(fmt::format("evaluator '{}': `classification_threshold` has no effect on id labels",
                       config.name()));
}

}  // namespace paddle
