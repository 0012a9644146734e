#pragma once

// In a graph a key is its position among all the keys of the batch. KeyFeed has told each growing
// table which of its rows each position means.

#include "gserver/layers/lowering.h"
#include "gserver/layers/value_shape.h"

namespace paddle {

/// Keys are ids that have no range.
inline constexpr ValueShape kKeysShape = {.kind = ValueShape::Kind::Ids,
                                          .sequenceLevels = ValueShape::kUnknownLevels};

inline bool holdsKeys(const ValueShape& shape) {
  return shape.kind == ValueShape::Kind::Ids && shape.size == 0;
}

/// Adds the steps that read an input's weight, a table that is fixed or grows.
ValueId addTableLookup(int input, Lowering& graph);

}  // namespace paddle
