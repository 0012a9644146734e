#pragma once

// Work that splits into independent parts with many small steps each, such as the sequences of a
// batch in a recurrent layer. One thread for each part beats all threads on each step.

#include <functional>

#include "math/tensor.h"

namespace paddle {

/// How many lanes can run at once for the calling thread: 1 inside a lane, and on an accelerator.
int mostLanes(const Device& device);

/// Calls `body(lane)` for each lane at once. With several lanes, the primitives that a lane calls
/// stay on its thread. If lanes throw, the first one's exception is thrown again here.
void runLanes(int count, const std::function<void(int lane)>& body);

}  // namespace paddle
