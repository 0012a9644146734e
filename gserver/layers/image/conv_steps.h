#pragma once

// The steps that convolutions of every kind are lowered to. Each function returns their output.

#include "gserver/layers/image/conv_shapes.h"
#include "gserver/layers/lowering.h"

namespace paddle {

ValueId addConvolution(const ConvShape& shape, ValueId images, ValueId weights, Lowering& graph);

/// Each row of `filters` has the weights for that row of `images`.
ValueId addRowConvolution(const ConvShape& shape, ValueId images, ValueId filters, Lowering& graph);

}  // namespace paddle
