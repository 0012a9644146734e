#pragma once

// The steps that pools of every kind are lowered to. Each function returns the step's output.

#include "gserver/layers/lowering.h"
#include "math/kernels/pool_bins.h"

namespace paddle {

/// Adaptive bins that are also the windows of a slide get the device's own pooling.
ValueId addPool(const BinnedPooling& shape, ValueId images, Lowering& graph);

/// The position of each window's maximum. It takes no gradient.
ValueId addMaximaMask(const BinnedPooling& shape, ValueId images, Lowering& graph);

}  // namespace paddle
