// What a sample of some files shows of each column.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "gserver/dataproviders/formats/records.h"

namespace paddle::init {

struct NumberFacts {
  void add(double value);
  double mean() const { return first + sums[0] / double(count); }
  double deviation() const;
  double skewness() const;

  int64_t count = 0;
  int64_t whole = 0;
  /// Those that are 1 more than the one before.
  int64_t successors = 0;
  double first = 0;
  double last = 0;
  /// Of the first three powers of the distance from `first`.
  double sums[3] = {};
};

struct ColumnFacts {
  void add(const RecordBlock& block, const Cell& cell);
  /// Whether `count` is so large a share of the cells that are not missing.
  bool has(int64_t count, double share) const {
    return present > 0 && double(count) >= share * double(present);
  }
  int64_t distinct() const { return std::ssize(counts); }
  bool hasDistinct(double share) const { return double(distinct()) >= share * double(counted); }

  std::string name;
  /// Every cell is one of these two. The missing are empty, or spelt as NA is.
  int64_t missing = 0;
  int64_t present = 0;
  int64_t empty = 0;
  /// By the value, which is shortened if it is long. Counting ends when there are many.
  std::unordered_map<std::string, int64_t> counts;
  int64_t counted = 0;

  NumberFacts numbers;
  int64_t zeroPadded = 0;  ///< such as 00417
  int64_t amounts = 0;     ///< no numbers, but for their marks: $12.50 or 45%
  /// The first short text that is no number.
  std::string nonNumber;
  int64_t dates = 0;
  int64_t isoDates = 0;
  int64_t words = 0;
  int64_t foreignBytes = 0;  ///< beyond ASCII
  int64_t lists = 0;         ///< with several items, or of the kind List
  int64_t vectors = 0;       ///< arrays, and lists of as many numbers as the first
  int64_t features = 0;
  int64_t vectorWidth = 0;
};

struct Survey {
  std::string format;
  std::vector<ColumnFacts> columns;
  int64_t rows = 0;
  /// Those that could not be parsed.
  std::vector<BadRow> badRows;
  /// For all of the files: how many times more they hold than the sample. 1 if it is everything.
  double scale = 1;
};

/// Parses at most 64 chunks, which are spread over up to the first 4,096.
Survey surveyRecords(RecordReader& reader);

}  // namespace paddle::init
