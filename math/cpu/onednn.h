#pragma once

// The image primitives on oneDNN, for tensors on the CPU. They mean what `Device`'s do.

#include "math/primitives.h"

namespace paddle::onednn {

int64_t preferredBlock(int64_t channels);

void relayout(const Tensor& source, Channels from, Channels to, const Tensor& result);

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Tensor& output);
void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Tensor& inputGradient);
void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Tensor& weightGradient);

/// Filters in the order that the kernel for so many images reads; others may have to reorder them.
struct PackedFilters;
std::shared_ptr<const PackedFilters> pack(const Convolution& shape, int64_t images,
                                          const Tensor& weights);
/// The ReLU gives at most `ceiling`.
void convolvePacked(const Convolution& shape, const Tensor& input, const PackedFilters& filters,
                    const Epilogue& epilogue, float ceiling, const Tensor& output);

/// oneDNN has no answer for a window that lies wholly outside the image.
bool canPool(const Pooling& shape);
Tensor pool(const Pooling& shape, const Tensor& input, bool forBackward, const Tensor& output);
void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                  const Tensor& inputGradient);

}  // namespace paddle::onednn
