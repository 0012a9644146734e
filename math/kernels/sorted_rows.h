#pragma once

// How a GPU adds up terms by table row, with no atomics and so with the same bits in each run: it
// sorts them by row, and sums each run of equal rows. Each call handles one term.

#include "math/kernels/sparse.h"

namespace paddle {

struct WeightedRow {
  const float* values;
  float weight;
};

/// A key has the table's row in its upper half, where -1 sorts last, and the term's number below.
struct TermList {
  uint64_t* keys;
  WeightedRow* terms;
  int64_t first;

  PADDLE_HOST_DEVICE void put(int64_t i, int64_t row, WeightedRow term) const {
    keys[first + i] = uint64_t(row) << 32 | uint64_t(first + i);
    terms[first + i] = term;
  }
};

struct ListIdTerms {
  TermList list;
  FloatRows values;
  IdRows ids;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const { list.put(i, *ids[i], {values[i], 1}); }
};

struct ListSparseTerms {
  TermList list;
  FloatRows values;
  SparseView pattern;
  int64_t rows;

  PADDLE_HOST_DEVICE void operator()(int64_t entry) const {
    int64_t source = 0;
    for (int64_t end = rows; end - source > 1;) {
      const int64_t middle = (source + end) / 2;
      (pattern.offsets[middle] <= entry ? source : end) = middle;
    }
    list.put(entry, pattern.columns[entry],
             {values[source], pattern.values == nullptr ? 1 : pattern.values[entry]});
  }
};

/// A frequent id makes a long run, so runs are first summed in pieces.
struct SortedTerms {
  static constexpr int64_t kPiece = 32;

  const uint64_t* keys;
  int64_t count;
  FloatRows sums;  ///< a row for each term

  PADDLE_HOST_DEVICE int64_t parts() const { return sums.cols; }
  PADDLE_HOST_DEVICE uint32_t rowAt(int64_t i) const { return uint32_t(keys[i] >> 32); }
  PADDLE_HOST_DEVICE bool hasRow(int64_t i) const { return rowAt(i) != UINT32_MAX; }
  PADDLE_HOST_DEVICE bool startsRun(int64_t i) const { return i == 0 || rowAt(i - 1) != rowAt(i); }
  PADDLE_HOST_DEVICE bool isInRunOf(int64_t i, int64_t later) const {
    return later < count && rowAt(later) == rowAt(i);
  }
  PADDLE_HOST_DEVICE static int64_t nextPiece(int64_t i) { return (i / kPiece + 1) * kPiece; }
};

/// Puts the sum of each piece of a run at its first term, and zeros at the others.
struct SumRuns : SortedTerms {
  const WeightedRow* terms;

  PADDLE_HOST_DEVICE void operator()(int64_t i, int64_t j) const {
    const bool startsPiece = hasRow(i) && (i % kPiece == 0 || startsRun(i));
    float sum = 0;
    for (int64_t at = i; startsPiece && at < nextPiece(i) && isInRunOf(i, at); ++at) {
      const WeightedRow& term = terms[uint32_t(keys[at])];
      sum += term.weight * term.values[j];
    }
    sums[i][j] = sum;
  }
};

/// Puts the whole sum and its row at each run's first term. The others get the row -1.
struct JoinRuns : SortedTerms {
  int64_t* rows;

  PADDLE_HOST_DEVICE void operator()(int64_t i, int64_t j) const {
    const bool isFirst = hasRow(i) && startsRun(i);
    if (j == 0) rows[i] = isFirst ? int64_t{rowAt(i)} : -1;
    if (!isFirst) return;
    float sum = sums[i][j];
    for (int64_t at = nextPiece(i); isInRunOf(i, at); at += kPiece) sum += sums[at][j];
    sums[i][j] = sum;
  }
};

struct AddToRows {
  FloatRows sums, table;
  const int64_t* rows;

  PADDLE_HOST_DEVICE int64_t parts() const { return table.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t i, int64_t j) const {
    if (rows[i] >= 0) table[rows[i]][j] += sums[i][j];
  }
};

}  // namespace paddle
