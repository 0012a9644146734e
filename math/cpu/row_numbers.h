#pragma once

// Finds the distinct rows among a batch's ids. Which ids belong to a thread, and which come twice,
// follows no pattern that a branch predictor could learn, so these loops have no such branches.

#include <cstdint>
#include <span>

#include "math/table_rows.h"

namespace paddle {

/// The ids that are in one share.
struct Picks {
  /// Room that `pickShare` needs past the ends of `rows` and `positions`.
  static constexpr int64_t kRoomAfter = 8;

  uint32_t* rows;
  uint32_t* positions;  ///< where each stood
  int64_t* offsets;     ///< as those of the ids, for the picks
};

/// `offsets` cut the ids into sequences, as in a `Ragged`. -1 is in no share, and the other ids are
/// below 2^32 - 1. Returns how many it has picked.
int64_t pickShare(const int64_t* ids, std::span<const int64_t> offsets, RowShare share,
                  const Picks& picks);

/// Lists the distinct rows in the order in which they first come, gives each of `rows` its place in
/// that list, and returns the list's length. Both results have room for as many as `rows`.
int64_t numberRows(std::span<const uint32_t> rows, int64_t* distinct, uint32_t* places);

}  // namespace paddle
