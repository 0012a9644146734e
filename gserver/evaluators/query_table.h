#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

namespace paddle {

struct RankedRow {
  float score;
  float weight;
  double label;
};

/// Best score first and, among equal scores, highest label first.
void sortByRank(std::span<RankedRow> rows);
/// The rows at the front of a sorted list that share its first score.
std::span<const RankedRow> leadingTie(std::span<const RankedRow> rows);

/// The rows of each query, which may arrive in any batch, and the sum of a measure over all
/// queries. Only the queries that have grown since the last sum are measured again.
class QueryTable {
 public:
  using Sums = std::array<double, 3>;
  /// Is given one query's rows, sorted by rank.
  using Measure = std::function<Sums(std::span<const RankedRow>)>;

  explicit QueryTable(Measure measure) : measure_(std::move(measure)) {}

  void clear() { *this = QueryTable(std::move(measure_)); }
  void add(int64_t query, const RankedRow& row);
  Sums sums();

  /// Appends all rows to `totals`.
  void list(std::vector<double>& totals) const;
  /// Adds the rows that another table listed; false if these numbers are no such list.
  bool addListed(std::span<const double> totals);

 private:
  struct Query {
    int64_t id;
    std::vector<RankedRow> rows;
    bool hasGrown = false;
  };

  void setSums(size_t query, Sums sums);

  Measure measure_;
  std::vector<Query> queries_;
  std::unordered_map<int64_t, size_t> places_;
  std::vector<size_t> grown_;
  /// Level 0 has each query's sums, and each further level the sums of pairs of the one before.
  /// Subtracting a query's old sums from one total instead would leave rounding errors behind.
  std::vector<std::vector<Sums>> levels_;
};

}  // namespace paddle
