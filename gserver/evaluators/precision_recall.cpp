#include "gserver/evaluators/classification_error.h"
#include "gserver/evaluators/definition.h"
#include "math/top_k.h"

namespace paddle {
namespace {

/// The weights of one column's true positives, false positives and false negatives.
struct Outcomes {
  double right = 0;
  double spurious = 0;
  double missed = 0;

  void add(const Outcomes& other) {
    right += other.right;
    spurious += other.spurious;
    missed += other.missed;
  }

  double precision() const { return right + spurious == 0 ? 1 : right / (right + spurious); }
  double recall() const { return right + missed == 0 ? 1 : right / (right + missed); }
};

class PrecisionRecall final : public BasicEvaluator {
 public:
  explicit PrecisionRecall(const EvaluatorConfig& config) : BasicEvaluator(config) {
    require(config.positive_label() >= -1,
            "positive_label is {}; expected a column, or -1 for averages", config.positive_label());
  }

  void start() override { columns_.clear(); }

  std::string report() const override {
    const int positive = config().positive_label();
    std::string text = positive < 0 ? "" : fmt::format("positive_label={}", positive);
    for (const auto& [word, value] : printedFigures()) {
      text += fmt::format("{}{}={:g}", text.empty() ? "" : " ", word, value);
    }
    return text;
  }

  /// Nothing before the first batch; then whether labels are sparse, and each column's outcomes.
  std::vector<double> totals() const override {
    if (columns_.empty()) return {};
    std::vector<double> all = {hasSparseLabels_ ? 1. : 0.};
    for (const auto& [right, spurious, missed] : columns_) {
      all.insert(all.end(), {right, spurious, missed});
    }
    return all;
  }

  void addTotals(std::span<const double> totals) override {
    if (totals.empty()) return;
    const int64_t width = std::ssize(totals) / 3;
    checkTotals(totals.size() % 3 == 1 && width > config().positive_label() &&
                (columns_.empty() || width == std::ssize(columns_)));
    hasSparseLabels_ = totals[0] != 0;
    columns_.resize(width);
    for (int64_t j = 0; j < width; ++j) {
      columns_[j].add({totals[3 * j + 1], totals[3 * j + 2], totals[3 * j + 3]});
    }
  }

 private:
  enum Input { kPrediction, kLabel, kWeight };

  bool canCountLater() const override { return true; }

  void count(const EvaluatorInputs& inputs) override {
    inputs.expectEqualRows();
    if (inputs[kLabel].isDense()) inputs.failOnKind(kLabel, "ids or sparse rows");
    const Tensor& prediction = inputs.dense(kPrediction, std::ssize(columns_));
    require(config().positive_label() < prediction.cols(),
            "positive_label is {}; expected a column of '{}', from 0 to {}",
            config().positive_label(), inputs.name(kPrediction), prediction.cols() - 1);
    columns_.resize(prediction.cols());
    hasSparseLabels_ = !inputs[kLabel].holdsIds();
    if (hasSparseLabels_) return countLists(prediction, inputs);
    countIds(prediction, inputs);
  }

  void countIds(const Tensor& prediction, const EvaluatorInputs& inputs) {
    warnIfThresholdIsSet(config());
    const std::vector<int64_t> labels = inputs.ids(kLabel, prediction.cols() - 1);
    const std::vector<int64_t> guesses = topK(prediction, 1).ids.toVector<int64_t>();
    const std::vector<float> weights = inputs.weights(kWeight);
    for (size_t row = 0; row < labels.size(); ++row) {
      if (guesses[row] == labels[row]) {
        columns_[labels[row]].right += weights[row];
      } else {
        columns_[guesses[row]].spurious += weights[row];
        columns_[labels[row]].missed += weights[row];
      }
    }
  }

  void countLists(const Tensor& prediction, const EvaluatorInputs& inputs) {
    const auto threshold = static_cast<float>(config().classification_threshold());
    const std::vector<float> scores = prediction.toVector<float>();
    const std::vector<float> listed =
        toDense(inputs.sparse(kLabel, prediction.cols()).with({})).toVector<float>();
    size_t i = 0;
    for (const float weight : inputs.weights(kWeight)) {
      for (Outcomes& column : columns_) {
        if (scores[i] >= threshold) {
          (listed[i] > 0 ? column.right : column.spurious) += weight;
        } else if (listed[i] > 0) {
          column.missed += weight;
        }
        ++i;
      }
    }
  }

  std::vector<Figure> figures() const override {
    std::vector<Figure> all = printedFigures();
    // The spelling of PaddlePaddle v0.11.
    if (config().positive_label() >= 0) all.push_back({"recal", all[1].value});
    return all;
  }

  std::vector<Figure> printedFigures() const {
    std::vector<Figure> all;
    const auto add = [&](const std::string& prefix, double precision, double recall) {
      if (columns_.empty()) precision = recall = 0;
      all.push_back({prefix + "precision", precision});
      all.push_back({prefix + "recall", recall});
      all.push_back({prefix + "F1-score", f1Score(precision, recall)});
    };
    if (const int positive = config().positive_label(); positive >= 0) {
      const Outcomes column = columns_.empty() ? Outcomes() : columns_[positive];
      add("", column.precision(), column.recall());
      return all;
    }
    Outcomes together;
    double precisions = 0;
    double recalls = 0;
    for (const Outcomes& column : columns_) {
      together.add(column);
      precisions += column.precision();
      recalls += column.recall();
    }
    const auto width = static_cast<double>(columns_.size());
    add("macro-average-", ratioOrZero(precisions, width), ratioOrZero(recalls, width));
    add("micro-average-", together.precision(), together.recall());
    // With one label for each row, the three micro-averages are the same number.
    if (!hasSparseLabels_) all.resize(all.size() - 2);
    return all;
  }

  std::vector<Outcomes> columns_;
  bool hasSparseLabels_ = false;
};

const bool kPrecisionRecallRegistered =
    registerEvaluator({.name = "precision_recall",
                       .inputs = "a prediction, a label and perhaps a weight",
                       .fewestInputs = 2,
                       .mostInputs = 3,
                       .fields = {"positive_label", "classification_threshold"},
                       .make = construct<PrecisionRecall>});

}  // namespace
}  // namespace paddle
