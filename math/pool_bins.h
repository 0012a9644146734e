#pragma once

// Pooling that a device's own `pool` cannot do.

#include "math/kernels/pool_bins.h"
#include "math/tensor.h"

namespace paddle {

/// With `forBackward`, returns what `poolAdaptivelyBackward` needs.
Tensor poolAdaptively(const BinnedPooling& shape, const Tensor& input, const Tensor& output,
                      bool forBackward);
/// Adds to `inputGradient`.
void poolAdaptivelyBackward(const BinnedPooling& shape, const Tensor& winners,
                            const Tensor& outputGradient, const Tensor& inputGradient);

/// Gives each output pixel y * width + x of its window's first maximum, or -1 outside the image.
void locateMaxima(const BinnedPooling& shape, const Tensor& input, const Tensor& positions);

}  // namespace paddle
