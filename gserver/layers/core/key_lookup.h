#pragma once

// In a graph a key is its position among all the keys of the batch. KeyFeed has told each growing
// table which of its rows each position means.

#include "gserver/layers/lowering.h"
#include "gserver/layers/value_shape.h"

namespace paddle {

/// Keys are ids that have no range. A channel count that nothing else has tells them from ids whose
/// range is just not given.
inline constexpr ValueShape kKeysShape = {
    .channels = -1, .kind = ValueShape::Kind::Ids, .sequenceLevels = ValueShape::kUnknownLevels};

inline bool holdsKeys(const ValueShape& shape) { return shape.channels == kKeysShape.channels; }

/// An input whose ids or sparse columns pick rows of its weight. If that holds only the batch's
/// rows of a table on servers, they are numbered as it has them.
ValueId addRowNumbers(int input, Lowering& graph);

/// Adds the steps that read an input's weight, a table that is fixed or grows.
ValueId addTableLookup(int input, Lowering& graph);

}  // namespace paddle
