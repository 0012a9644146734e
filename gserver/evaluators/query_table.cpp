#include "gserver/evaluators/query_table.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace paddle {
namespace {

constexpr size_t kNumbersPerRow = 4;
constexpr double kLargestId = 0x1p62;

}  // namespace

void sortByRank(std::span<RankedRow> rows) {
  std::ranges::sort(rows, [](const RankedRow& a, const RankedRow& b) {
    return std::tie(a.score, a.label, a.weight) > std::tie(b.score, b.label, b.weight);
  });
}

std::span<const RankedRow> leadingTie(std::span<const RankedRow> rows) {
  const auto differs = [&](const RankedRow& row) { return row.score != rows.front().score; };
  return {rows.begin(), std::ranges::find_if(rows, differs)};
}

void QueryTable::add(int64_t query, const RankedRow& row) {
  const auto [found, isNew] = places_.try_emplace(query, queries_.size());
  if (isNew) queries_.push_back({query});
  Query& entry = queries_[found->second];
  entry.rows.push_back(row);
  if (!std::exchange(entry.hasGrown, true)) grown_.push_back(found->second);
}

QueryTable::Sums QueryTable::sums() {
  for (const size_t place : std::exchange(grown_, {})) {
    Query& query = queries_[place];
    query.hasGrown = false;
    sortByRank(query.rows);
    setSums(place, measure_(query.rows));
  }
  return levels_.empty() ? Sums{} : levels_.back().front();
}

void QueryTable::setSums(size_t query, Sums sums) {
  for (size_t depth = 0, place = query;; ++depth, place /= 2) {
    if (depth == levels_.size()) levels_.emplace_back();
    std::vector<Sums>& level = levels_[depth];
    level.resize(std::max(level.size(), place + 1));
    level[place] = sums;
    if (level.size() == 1) return;
    if (const size_t sibling = place ^ 1; sibling < level.size()) {
      std::ranges::transform(sums, level[sibling], sums.begin(), std::plus());
    }
  }
}

void QueryTable::list(std::vector<double>& totals) const {
  for (const Query& query : queries_) {
    for (const RankedRow& row : query.rows) {
      totals.insert(totals.end(),
                    {static_cast<double>(query.id), row.score, row.weight, row.label});
    }
  }
}

bool QueryTable::addListed(std::span<const double> totals) {
  if (totals.size() % kNumbersPerRow != 0) return false;
  for (; !totals.empty(); totals = totals.subspan(kNumbersPerRow)) {
    if (!(std::abs(totals[0]) <= kLargestId) || std::isnan(totals[1])) return false;
    add(static_cast<int64_t>(totals[0]),
        {static_cast<float>(totals[1]), static_cast<float>(totals[2]), totals[3]});
  }
  return true;
}

}  // namespace paddle
