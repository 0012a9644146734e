#pragma once

// Winograd's convolution, for tensors on the CPU. With tiles of 4 x 4 outputs, a 3 x 3 filter needs
// 36 multiplications in place of 144, and a 5 x 5 one 64 in place of 400. The functions mean what
// `Device`'s do.

#include "math/primitives.h"

namespace paddle::winograd {

/// Whether the functions below can run this convolution, and faster than the direct method.
bool suits(const Convolution& shape, int64_t images);
/// Each thread sums the weights' gradient apart, which for many threads and wide layers costs too
/// much.
bool suitsWeightGradient(const Convolution& shape, int64_t images);

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Tensor& output);
void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Tensor& inputGradient);
void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Tensor& weightGradient);

/// Both gradients from one transform of the outputs'.
bool suitsBothGradients(const Convolution& shape, int64_t images);
void convolveBackward(const Convolution& shape, const Tensor& input, const Tensor& weights,
                      const Tensor& outputGradient, const Target& inputGradient,
                      const Tensor& weightGradient);

/// For filters that do not change: `suits` without the cost of transforming them, that transform,
/// and the convolution with its result. The ReLU gives at most `ceiling`.
bool suitsTransformed(const Convolution& shape, int64_t images);
Tensor transform(const Convolution& shape, const Tensor& weights);
void convolveTransformed(const Convolution& shape, const Tensor& input, const Tensor& transformed,
                         const Epilogue& epilogue, float ceiling, const Tensor& output);

}  // namespace paddle::winograd
