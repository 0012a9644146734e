#pragma once

// Local response normalisation across channels, for images in any channel order.

#include "math/kernels/response_norm.h"
#include "math/tensor.h"

namespace paddle {

void normalizeResponses(const ResponseNorm& norm, const Tensor& input, const Tensor& output);
/// The three tensors do not overlap.
void normalizeResponsesBackward(const ResponseNorm& norm, const Tensor& input,
                                const Tensor& outputGradient, const Target& inputGradient);

}  // namespace paddle
