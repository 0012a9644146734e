// The area under the ROC curve: over all rows, and within each sequence.

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "gserver/evaluators/definition.h"

namespace paddle {
namespace {

/// What the area needs to know of a range of scores.
struct Pairs {
  double negative = 0;
  double positive = 0;
  double ordered = 0;  ///< the weight of the pairs whose positive scores higher; ties count half

  /// Extends the range upwards.
  void append(const Pairs& higher) {
    ordered += higher.ordered + higher.positive * negative;
    negative += higher.negative;
    positive += higher.positive;
  }

  double area() const { return ratioOrZero(ordered, positive * negative); }
};

/// The weights of the rows that count as having one score.
struct Bin {
  double negative = 0;
  double positive = 0;

  Pairs pairs() const { return {negative, positive, negative * positive / 2}; }
};

/// The occupied bins among 2^kBits, as a radix tree. Each branch remembers its Pairs, so a report
/// costs only as much as was added since the last one.
template <int kBits>
class Histogram {
 public:
  Bin& at(int index) {
    pairs_.reset();
    const int first = index >> kPartBits << kPartBits;
    auto part = std::ranges::lower_bound(parts_, first, {}, &Entry::first);
    if (part == parts_.end() || part->first != first) part = parts_.insert(part, {first, {}});
    if constexpr (kPartBits == 0) {
      return part->second;
    } else {
      return part->second.at(index);
    }
  }

  const Pairs& pairs() const {
    if (!pairs_) {
      pairs_.emplace();
      for (const auto& [first, part] : parts_) pairs_->append(part.pairs());
    }
    return *pairs_;
  }

  /// Appends the index, negative weight and positive weight of each bin.
  void list(std::vector<double>& numbers) const {
    for (const auto& [first, part] : parts_) {
      if constexpr (kPartBits == 0) {
        numbers.insert(numbers.end(), {static_cast<double>(first), part.negative, part.positive});
      } else {
        part.list(numbers);
      }
    }
  }

 private:
  static constexpr int kPartBits = kBits - 6;
  /// A part, after the index of its first bin.
  using Entry = std::pair<int, std::conditional_t<kPartBits == 0, Bin, Histogram<kPartBits>>>;

  std::vector<Entry> parts_;
  mutable std::optional<Pairs> pairs_;
};

class LastColumnAuc final : public BasicEvaluator {
 public:
  using BasicEvaluator::BasicEvaluator;

  void start() override { histogram_ = {}; }

  std::vector<double> totals() const override {
    std::vector<double> numbers;
    histogram_.list(numbers);
    return numbers;
  }

  void addTotals(std::span<const double> totals) override {
    checkTotals(totals.size() % 3 == 0);
    for (; !totals.empty(); totals = totals.subspan(3)) {
      checkTotals(totals[0] >= 0 && totals[0] <= kLastBin);
      Bin& bin = histogram_.at(static_cast<int>(totals[0]));
      bin.negative += totals[1];
      bin.positive += totals[2];
    }
  }

 private:
  enum Input { kScore, kLabel, kWeight };
  static constexpr int kBits = 24;
  static constexpr float kLastBin = (1 << kBits) - 1;

  bool canCountLater() const override { return true; }

  void count(const EvaluatorInputs& inputs) override {
    inputs.expectEqualRows();
    const std::vector<float> scores = inputs.scores(kScore);
    const std::vector<double> labels = inputs.numbers(kLabel);
    const std::vector<float> weights = inputs.weights(kWeight);
    for (int64_t row = 0; row < std::ssize(scores); ++row) {
      const float score = scores[row];
      if (score < 0 || score > 1) inputs.failOnValue(kScore, row, score, "a score from 0 to 1");
      Bin& bin = histogram_.at(static_cast<int>(score * kLastBin));
      (std::trunc(labels[row]) == 0 ? bin.negative : bin.positive) += weights[row];
    }
  }

  std::vector<Figure> figures() const override { return {{"", histogram_.pairs().area()}}; }

  Histogram<kBits> histogram_;
};

/// The mean of the sequences' areas. A row's clicks are positives, and its other views negatives.
class RankAuc final : public SummingEvaluator {
 public:
  using SummingEvaluator::SummingEvaluator;

 private:
  enum Input { kScore, kClicks, kViews };

  Sums measure(const EvaluatorInputs& inputs) const override {
    inputs.expectEqualRows();
    inputs.dense(kScore, 1);
    const std::vector<float> scores = inputs.scores(kScore);
    const std::vector<double> clicks = inputs.numbers(kClicks);
    const std::vector<float> views = inputs.weights(kViews);
    const std::span<const int64_t> offsets = inputs.offsets(kScore);
    double areas = 0;
    for (size_t i = 1; i < offsets.size(); ++i) {
      std::map<float, Bin> bins;
      for (int64_t row = offsets[i - 1]; row < offsets[i]; ++row) {
        Bin& bin = bins[scores[row]];
        bin.positive += clicks[row];
        bin.negative += views[row] - clicks[row];
      }
      Pairs pairs;
      for (const auto& [score, bin] : bins) pairs.append(bin.pairs());
      areas += pairs.area();
    }
    return {areas, static_cast<double>(offsets.size() - 1)};
  }
};

const bool kAucRegistered = registerEvaluator({.name = "last-column-auc",
                                               .inputs = "a score, a label and perhaps a weight",
                                               .fewestInputs = 2,
                                               .mostInputs = 3,
                                               .make = construct<LastColumnAuc>}) &&
                            registerEvaluator({.name = "rankauc",
                                               .inputs = "a score, clicks and perhaps views",
                                               .fewestInputs = 2,
                                               .mostInputs = 3,
                                               .make = construct<RankAuc>});

}  // namespace
}  // namespace paddle
