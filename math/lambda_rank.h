#pragma once

// LambdaRank. An item of relevance r in place p, from 0, is worth (2^r - 1) / ln(p + 2).

#include "math/ragged.h"
#include "math/tensor.h"

namespace paddle {

/// Returns the row numbers of each sequence by falling value of one column; ties keep their order.
Tensor orderWithinSequences(const Tensor& column, const Ragged& sequences);

/// Lists of items, each with a score and a relevance.
struct RankedLists {
  Ragged lists;
  Tensor scores;
  Tensor relevances;
  Tensor idealOrder;  ///< `orderWithinSequences` of the relevances
  int64_t depth;      ///< how many places of a list count
};

/// Gives every row the worth of its list when ordered by score, over that in the ideal order; 0 if
/// the latter is not positive.
void ndcgOfLists(const RankedLists& ranked, const Tensor& result);

/// Adds `scale` times the push of each pair on its two scores. Only pairs with an item in the first
/// `sortSize` places of the ideal order count, and later places are worth nothing.
void addLambdas(const RankedLists& ranked, int64_t sortSize, float scale, const Tensor& gradient);

}  // namespace paddle
