#include <glog/logging.h>

#include <algorithm>

#include "gserver/evaluators/definition.h"
#include "gserver/evaluators/query_table.h"

namespace paddle {
namespace {

/// How many of some rows have a higher label than a given one, and how many a lower.
struct Partners {
  int64_t higher;
  int64_t lower;
};

/// `rows` are sorted by falling label.
Partners partnersIn(std::span<const RankedRow> rows, double label) {
  const auto same = std::ranges::equal_range(rows, label, std::greater(), &RankedRow::label);
  return {same.begin() - rows.begin(), rows.end() - same.end()};
}

/// Counts how many marks lie below a place, in logarithmic time.
class FenwickTree {
 public:
  explicit FenwickTree(int64_t places) : counts_(places) {}

  void mark(int64_t place) {
    for (; place < std::ssize(counts_); place |= place + 1) ++counts_[place];
  }

  int64_t below(int64_t place) const {
    int64_t marks = 0;
    for (; place > 0; place &= place - 1) marks += counts_[place - 1];
    return marks;
  }

 private:
  std::vector<int64_t> counts_;
};

/// The weights of one query's pairs that are in order, out of order and tied. A pair weighs the
/// mean of its rows, so each row adds half its weight for each partner, and no pair is visited.
QueryTable::Sums weighPairs(std::span<const RankedRow> rows) {
  std::vector<RankedRow> byLabel(rows.begin(), rows.end());
  std::ranges::sort(byLabel, std::greater(), &RankedRow::label);
  const int64_t count = std::ssize(rows);
  FenwickTree better(count);  // the rows with better scores, placed by label
  QueryTable::Sums sums{};
  for (int64_t done = 0; done < count;) {
    const std::span<const RankedRow> tie = leadingTie(rows.subspan(done));
    for (const RankedRow& row : tie) {
      const Partners all = partnersIn(byLabel, row.label);
      const Partners tied = partnersIn(tie, row.label);
      const Partners above{better.below(all.higher), done - better.below(count - all.lower)};
      const Partners below{all.higher - tied.higher - above.higher,
                           all.lower - tied.lower - above.lower};
      sums[0] += 0.5 * row.weight * static_cast<double>(above.higher + below.lower);
      sums[1] += 0.5 * row.weight * static_cast<double>(above.lower + below.higher);
      sums[2] += 0.5 * row.weight * static_cast<double>(tied.higher + tied.lower);
    }
    for (const RankedRow& row : tie) better.mark(partnersIn(byLabel, row.label).higher);
    done += std::ssize(tie);
  }
  return sums;
}

/// Among the pairs of one query with different labels, those in order over those out of order.
class PnPair final : public BasicEvaluator {
 public:
  using BasicEvaluator::BasicEvaluator;

  void start() override { queries_.clear(); }

  /// Also logs the three weights, on a line of their own.
  std::string report() const override {
    const auto [positive, negative, special] = queries_.sums();
    LOG(INFO) << fmt::format(
        " calc total pos pair: {:g} calc total neg pair: {:g} calc total special pair: {:g}",
        positive, negative, special);
    return fmt::format(" pos/neg={:g}", figures().front().value);
  }

  std::vector<double> totals() const override {
    std::vector<double> rows;
    queries_.list(rows);
    return rows;
  }

  void addTotals(std::span<const double> totals) override {
    checkTotals(queries_.addListed(totals));
  }

 private:
  enum Input { kScore, kLabel, kQuery, kWeight };

  bool canCountLater() const override { return true; }

  void count(const EvaluatorInputs& inputs) override {
    inputs.expectEqualRows();
    const std::vector<float> scores = inputs.scores(kScore);
    const std::vector<int64_t> labels = inputs.ids(kLabel);
    const std::vector<int64_t> queries = inputs.ids(kQuery);
    const std::vector<float> weights = inputs.weights(kWeight);
    for (size_t row = 0; row < scores.size(); ++row) {
      queries_.add(queries[row], {scores[row], weights[row], static_cast<double>(labels[row])});
    }
  }

  std::vector<Figure> figures() const override {
    const auto [positive, negative, special] = queries_.sums();
    return {{"", negative == 0 ? positive : positive / negative},
            {"pos_pairs", positive},
            {"neg_pairs", negative},
            {"special_pairs", special}};
  }

  mutable QueryTable queries_{weighPairs};
};

const bool kPnpairRegistered =
    registerEvaluator({.name = "pnpair",
                       .inputs = "a score, a label, a query id and perhaps a weight",
                       .fewestInputs = 3,
                       .mostInputs = 4,
                       .make = construct<PnPair>});

}  // namespace
}  // namespace paddle
