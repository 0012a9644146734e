#pragma once

// A convolution's filters in Winograd's domain: for each pair of points, a matrix of input channels
// by output channels.

#include <span>

#include "math/cpu/winograd_matrices.h"
#include "math/cpu/winograd_transforms.h"
#include "math/primitives.h"

namespace paddle::winograd {

inline int64_t pairsOfPoints(const Convolution& shape) {
  return pointsFor(int(shape.x.window)) * pointsFor(int(shape.x.window));
}

/// An odd number of cache lines, so that what lies this far apart does not crowd into one set.
inline int64_t spacious(int64_t floats) {
  return (((floats - 1) / kFloatsPerLine + 1) | 1) * kFloatsPerLine;
}

struct DomainBuffer : Domain {
  DomainBuffer(int64_t floats, int64_t pointStride, int64_t tileStride);

  Tensor memory;
};

/// Where the weight of an output channel, an input channel and a tap is stored.
struct WeightOrder {
  static WeightOrder forward(const Convolution& shape);
  /// For the convolution from the outputs of `shape` to its inputs: each filter turned half round.
  static WeightOrder turned(const Convolution& shape);

  int64_t first, outputStride, inputStride, tapStride;
};

/// Room for the filters, or for their gradient.
DomainBuffer filterBuffer(const Convolution& shape);

DomainBuffer transformFilters(const Convolution& shape, const Tensor& weights, WeightOrder order);

/// The transpose of that transform, on the calling thread, and as yet in an order of its own.
Tensor gradientOfTaps(const Convolution& shape, const Domain& gradient);

/// Adds up results of `gradientOfTaps`, into the first, and stores the sum in the weights' order.
void storeWeightGradient(const Convolution& shape, std::span<const Tensor> parts, WeightOrder order,
                         const Tensor& weightGradient);

}  // namespace paddle::winograd
