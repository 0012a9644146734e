// The evaluators that are a weighted mean of one number for each row.

#include <algorithm>
#include <cmath>

#include "gserver/evaluators/definition.h"
#include "math/primitives.h"

namespace paddle {
namespace {

using E = const Expr&;

/// The mean of each row's sum, or of its id.
class RowSum final : public SummingEvaluator {
 public:
  using SummingEvaluator::SummingEvaluator;

 private:
  Tensor condense(const EvaluatorInputs& inputs) const override {
    static const Formula kItself = Formula::of([](E x) { return x; });
    inputs.expectEqualRows();
    if (inputs[0].holdsIds()) return {};
    Tensor sums = Tensor::empty(inputs[0].device(), {inputs[0].rows(), 1});
    map(kItself, {inputs.dense(0)}, {sumPerRow(sums)});
    return sums;
  }

  Sums measure(const EvaluatorInputs& inputs) const override {
    return weightedMean(inputs.numbers(0), inputs.weights(1));
  }
};

class LastColumnSum final : public SummingEvaluator {
 public:
  using SummingEvaluator::SummingEvaluator;

 private:
  Sums measure(const EvaluatorInputs& inputs) const override {
    inputs.expectEqualRows();
    return weightedMean(inputs.lastColumn(0), inputs.weights(1));
  }
};

/// The mean, over columns and rows, of a loss between each predicted value and its target.
class MeanLoss : public SummingEvaluator {
 public:
  using SummingEvaluator::SummingEvaluator;

 protected:
  enum Input { kPrediction, kTarget, kWeight };

  template <class Loss>
  static Sums meanOf(const EvaluatorInputs& inputs, const Loss& loss) {
    inputs.expectEqualRows();
    const Tensor& prediction = inputs.dense(kPrediction);
    const int64_t width = prediction.cols();
    const std::vector<float> guesses = prediction.toVector<float>();
    const std::vector<float> targets = targetsOf(inputs, width);
    std::vector<double> losses(prediction.rows());
    for (int64_t row = 0; row < prediction.rows(); ++row) {
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        losses[row] += loss(row, guesses[i], targets[i]);
      }
      losses[row] /= static_cast<double>(width);
    }
    return weightedMean(losses, inputs.weights(kWeight));
  }

 private:
  static std::vector<float> targetsOf(const EvaluatorInputs& inputs, int64_t width) {
    if (inputs[kTarget].sparse) return toDense(inputs.sparse(kTarget, width)).toVector<float>();
    if (!inputs[kTarget].holdsIds() || width > 1) {
      return inputs.dense(kTarget, width).toVector<float>();
    }
    const std::vector<int64_t> ids = inputs.ids(kTarget);
    return {ids.begin(), ids.end()};
  }
};

class MeanAbsoluteError final : public MeanLoss {
 public:
  using MeanLoss::MeanLoss;

 private:
  Sums measure(const EvaluatorInputs& inputs) const override {
    return meanOf(inputs, [](int64_t, double x, double target) { return std::abs(x - target); });
  }
};

class RootMeanSquareError final : public MeanLoss {
 public:
  using MeanLoss::MeanLoss;

 private:
  Sums measure(const EvaluatorInputs& inputs) const override {
    return meanOf(inputs, [](int64_t, double x, double target) { return std::pow(x - target, 2); });
  }

  std::vector<Figure> figures() const override {
    return {{"", std::sqrt(MeanLoss::figures().front().value)}};
  }
};

/// An id picks one of several classes. Otherwise each column is a yes or no of its own.
class LogLoss final : public MeanLoss {
 public:
  using MeanLoss::MeanLoss;

 private:
  /// So that one confident mistake does not make the whole pass's figure infinite.
  static constexpr double kLeastProbability = 1e-15;

  static double surprise(double probability) {
    return -std::log(std::max(probability, kLeastProbability));
  }

  Sums measure(const EvaluatorInputs& inputs) const override {
    const auto checked = [&](Input input, int64_t row, double value) {
      if (!(value >= 0 && value <= 1)) inputs.failOnValue(input, row, value, "0 to 1");
      return value;
    };
    const Tensor& prediction = inputs.dense(kPrediction);
    if (!inputs[kTarget].holdsIds() || prediction.cols() == 1) {
      return meanOf(inputs, [&](int64_t row, double guess, double target) {
        const double p = checked(kPrediction, row, guess);
        const double yes = checked(kTarget, row, target);
        return yes * surprise(p) + (1 - yes) * surprise(1 - p);
      });
    }
    inputs.expectEqualRows();
    const Tensor labels = Tensor::of(inputs.ids(kTarget, prediction.cols() - 1));
    const Tensor picked = gatherColumns(prediction, labels.to(prediction.device()));
    std::vector<double> losses;
    for (const float p : picked.toVector<float>()) {
      losses.push_back(surprise(checked(kPrediction, std::ssize(losses), p)));
    }
    return weightedMean(losses, inputs.weights(kWeight));
  }
};

template <class Type>
bool registerSum(const std::string& name) {
  return registerEvaluator({.name = name,
                            .inputs = "a value and perhaps a weight",
                            .fewestInputs = 1,
                            .mostInputs = 2,
                            .make = construct<Type>});
}

template <class Type>
bool registerLoss(const std::string& name) {
  return registerEvaluator({.name = name,
                            .inputs = "a prediction, a label and perhaps a weight",
                            .fewestInputs = 2,
                            .mostInputs = 3,
                            .make = construct<Type>});
}

const bool kMeansRegistered =
    registerSum<RowSum>("sum") && registerSum<LastColumnSum>("last-column-sum") &&
    registerLoss<MeanAbsoluteError>("mae") && registerLoss<RootMeanSquareError>("rmse") &&
    registerLoss<LogLoss>("log_loss");

}  // namespace
}  // namespace paddle
