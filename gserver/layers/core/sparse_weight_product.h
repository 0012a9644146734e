#pragma once

#include "gserver/layers/lowering.h"

namespace paddle {

/// Adds the step that multiplies an input by its weight, which may be dense or `is_sparse`.
ValueId addProductWithWeight(int input, Lowering& graph);

}  // namespace paddle
