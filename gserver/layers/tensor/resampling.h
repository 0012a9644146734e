#pragma once

// What `tensor_pad`, `tensor_resize` and `tensor_conv` compute, for those who describe them
// elsewhere.

#include "gserver/layers/inference.h"
#include "gserver/layers/tensor/shapes.h"
#include "math/along_axis.h"

namespace paddle {

Lengths resampledLengths(const Inference& layer);

/// Of a resize, or a pad that is not constant, along `tensor.axes[index]`, which has that length.
Taps resamplingTaps(const Inference& layer, int index, int64_t length);

}  // namespace paddle
