#pragma once

// Convolutions that come down to the 2-D one, and so are as fast as that is on any device. Their
// tensors are planar, and the functions mean what their namesakes in math/primitives.h do.

#include "math/kernels/window.h"
#include "math/tensor.h"

namespace paddle {

/// Over volumes of [channel][z][y][x], with the weights [filter][channel of the group][z][y][x].
struct VolumeConvolution {
  Convolution plane;
  Slide z;
  /// The weights are instead [channel][z][y][x][filter of the group].
  bool storesFiltersLast = false;

  int64_t inputSize() const { return plane.inputSize() * z.input; }
  int64_t outputSize() const { return plane.outputSize() * z.output; }
};

void convolve(const VolumeConvolution& shape, const Tensor& input, const Tensor& weights,
              const Target& output);
void convolveBackwardInput(const VolumeConvolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient);
void convolveBackwardWeights(const VolumeConvolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient);

/// Each image has filters of its own, in its row of the weights.
struct RowConvolution {
  Convolution ofRow;

  int64_t inputSize() const { return ofRow.inputSize(); }
  int64_t outputSize() const { return ofRow.outputSize(); }
};

void convolve(const RowConvolution& shape, const Tensor& input, const Tensor& weights,
              const Target& output);
void convolveBackwardInput(const RowConvolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Target& inputGradient);
void convolveBackwardWeights(const RowConvolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Target& weightGradient);

}  // namespace paddle
