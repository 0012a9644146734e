#pragma once

#include "gserver/layers/layer.h"

namespace paddle {

/// The step that divides operand 0's columns into `groups` equal runs, and multiplies each by its
/// own value of operand 1.
LayerPtr makeScaling(int64_t groups);

}  // namespace paddle
