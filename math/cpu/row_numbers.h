#pragma once

// Finds the distinct rows among a batch's ids. Which ids belong to a thread, and which come twice,
// follows no pattern that a branch predictor could learn, so these loops have no such branches.

#include <cstdint>
#include <span>

#include "math/table_rows.h"

namespace paddle {

/// Room that `pickShare` needs past the ends of its results.
constexpr int64_t kRoomAfterPicks = 16;

/// Copies the ids that are in the share, and where each stood, and returns how many they are.
/// -1 is in no share, and the others are below 2^32 - 1.
int64_t pickShare(std::span<const int64_t> ids, RowShare share, uint32_t* rows,
                  uint32_t* positions);

/// Lists the distinct rows in the order in which they first come, gives each of `rows` its place in
/// that list, and returns the list's length. Both results have room for as many as `rows`.
int64_t numberRows(std::span<const uint32_t> rows, int64_t* distinct, uint32_t* places);

}  // namespace paddle
