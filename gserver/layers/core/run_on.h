#pragma once

// Inside concat2, two projections of PaddlePaddle v0.11 take their columns of the output for one
// unbroken run of memory, which starts in the first row and runs on through the others' columns:
// `identity` forward and backward, and `trans_fc` for its weight's gradient. They are kept, with a
// warning, so that such a config gives the numbers that it gave there.

#include "gserver/layers/definition.h"

namespace paddle {

bool runsOn(const Inference& layer, int input);
void warnOfRunningOn(const Inference& layer, int input);

/// Zeros, to hold the projection's place in the concatenation.
ValueId addPlaceholder(const Inference& layer, int input, Lowering& graph);
/// Adds the projection, whose columns begin at `start`, to the concatenation `whole`.
ValueId addRunningOn(const Inference& layer, int input, int64_t start, ValueId whole,
                     Lowering& graph);

}  // namespace paddle
