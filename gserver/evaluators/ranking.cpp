// NDCG, MAP and MRR. Each is the expected value over all orders of the rows with equal scores, so
// neither the order of the data nor its split into batches can change it.

#include <algorithm>
#include <cmath>
#include <limits>

#include "gserver/evaluators/definition.h"
#include "gserver/evaluators/query_table.h"

namespace paddle {
namespace {

using List = std::span<const RankedRow>;

/// Scores the first `depth` places of a list, which is sorted by rank and has a relevant row.
using ListMeasure = double (*)(List list, int64_t depth);

double relevantIn(List rows) {
  return static_cast<double>(
      std::ranges::count_if(rows, [](const RankedRow& row) { return row.label > 0; }));
}

double discountedGain(List list, int64_t depth) {
  double total = 0;
  for (int64_t place = 0; place < depth;) {
    const List tie = leadingTie(list.subspan(place));
    double gain = 0;
    for (const RankedRow& row : tie) gain += std::exp2(row.label) - 1;
    gain /= static_cast<double>(tie.size());
    for (const int64_t end = std::min(depth, place + std::ssize(tie)); place < end; ++place) {
      total += gain / std::log2(place + 2);
    }
  }
  return total;
}

double normalisedGain(List list, int64_t depth) {
  std::vector<RankedRow> ideal(list.begin(), list.end());
  for (RankedRow& row : ideal) row.score = static_cast<float>(row.label);
  sortByRank(ideal);
  return ratioOrZero(discountedGain(list, depth), discountedGain(ideal, depth));
}

double averagePrecision(List list, int64_t depth) {
  double total = 0;
  double found = 0;
  for (int64_t place = 0; place < depth;) {
    const List tie = leadingTie(list.subspan(place));
    const auto size = static_cast<double>(tie.size());
    const double relevant = relevantIn(tie);
    // If one place of the tie is relevant, each other has this chance of being so too.
    const double othersChance = ratioOrZero(relevant - 1, size - 1);
    for (int64_t before = 0; before < std::ssize(tie) && place < depth; ++before, ++place) {
      const double hits = found + 1 + static_cast<double>(before) * othersChance;
      total += relevant / size * hits / static_cast<double>(place + 1);
    }
    found += relevant;
  }
  return total / std::min(relevantIn(list), static_cast<double>(depth));
}

double reciprocalRank(List list, int64_t depth) {
  // A tie has its highest label first, so this is where the first tie with a relevant row begins.
  const auto first = std::ranges::find_if(list, [](const RankedRow& row) { return row.label > 0; });
  const List tie = leadingTie({first, list.end()});
  const double relevant = relevantIn(tie);
  double total = 0;
  double noneYet = 1;
  const int64_t start = first - list.begin();
  for (int64_t place = start; place < depth; ++place) {
    const auto left = static_cast<double>(std::ssize(tie) - (place - start));
    if (left < relevant) break;
    total += noneYet * relevant / left / static_cast<double>(place + 1);
    noneYet *= 1 - relevant / left;
  }
  return total;
}

/// The mean of a measure over the lists that have a relevant row. A sequence is measured at once;
/// rows with a query id are kept, since more of that query may come.
class MeanOverLists final : public BasicEvaluator {
 public:
  MeanOverLists(const EvaluatorConfig& config, ListMeasure measure)
      : BasicEvaluator(config),
        measure_(measure),
        depth_(config.has_top_k() ? config.top_k() : std::numeric_limits<int64_t>::max()) {
    require(depth_ >= 1, "top_k is {}; expected 1 or more", depth_);
  }

  void start() override {
    sequences_ = {};
    queries_.clear();
  }

  std::vector<double> totals() const override {
    std::vector<double> all = {sequences_[kTotal], sequences_[kLists]};
    queries_.list(all);
    return all;
  }

  void addTotals(std::span<const double> totals) override {
    checkTotals(totals.size() >= 2 && queries_.addListed(totals.subspan(2)));
    addSums(totals);
  }

 private:
  enum Input { kScore, kLabel, kQuery };
  enum Sum { kTotal, kLists };
  /// Keeps the gain, a power of two, finite in any sum.
  static constexpr double kHighestLabel = 512;

  bool canCountLater() const override { return true; }

  void count(const EvaluatorInputs& inputs) override {
    std::vector<RankedRow> rows = rowsOf(inputs);
    if (inQueries()) {
      const std::vector<int64_t> queries = inputs.ids(kQuery);
      for (size_t row = 0; row < rows.size(); ++row) queries_.add(queries[row], rows[row]);
      return;
    }
    require(inputs[kScore].sequenceLevels() > 0,
            "input '{}' holds plain rows; expected sequences, or query ids as a third input",
            inputs.name(kScore));
    const std::span<const int64_t> offsets = inputs.offsets(kScore);
    for (size_t i = 1; i < offsets.size(); ++i) {
      const std::span<RankedRow> list(rows.begin() + offsets[i - 1], rows.begin() + offsets[i]);
      sortByRank(list);
      addSums(sumsOf(list));
    }
  }

  static std::vector<RankedRow> rowsOf(const EvaluatorInputs& inputs) {
    inputs.expectEqualRows();
    const std::vector<float> scores = inputs.scores(kScore);
    std::vector<RankedRow> rows;
    for (const double label : inputs.numbers(kLabel)) {
      if (!(label >= 0 && label <= kHighestLabel)) {
        inputs.failOnValue(kLabel, std::ssize(rows), label,
                           fmt::format("a relevance from 0 to {}", kHighestLabel));
      }
      rows.push_back({scores[rows.size()], 1, label});
    }
    return rows;
  }

  QueryTable::Sums sumsOf(List list) const {
    if (relevantIn(list) == 0) return {};
    return {measure_(list, std::min(depth_, std::ssize(list))), 1};
  }

  void addSums(std::span<const double> sums) {
    sequences_[kTotal] += sums[kTotal];
    sequences_[kLists] += sums[kLists];
  }

  std::vector<Figure> figures() const override {
    const QueryTable::Sums sums = inQueries() ? queries_.sums() : sequences_;
    return {{"", ratioOrZero(sums[kTotal], sums[kLists])}};
  }

  bool inQueries() const { return config().input_layers_size() > kQuery; }

  ListMeasure measure_;
  int64_t depth_;
  QueryTable::Sums sequences_{};
  mutable QueryTable queries_{[this](List list) { return sumsOf(list); }};
};

template <ListMeasure kMeasure>
bool registerRanking(const std::string& name) {
  return registerEvaluator(
      {.name = name,
       .inputs = "a score, a relevance and perhaps a query id",
       .fewestInputs = 2,
       .mostInputs = 3,
       .fields = {"top_k"},
       .make = [](const EvaluatorConfig& config) -> std::unique_ptr<Evaluator> {
         return std::make_unique<MeanOverLists>(config, kMeasure);
       }});
}

const bool kRankingRegistered = registerRanking<normalisedGain>("ndcg") &&
                                registerRanking<averagePrecision>("map") &&
                                registerRanking<reciprocalRank>("mrr");

}  // namespace
}  // namespace paddle
