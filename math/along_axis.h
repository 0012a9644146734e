#pragma once

// Primitives that work along one axis of a contiguous tensor.

#include <vector>

#include "math/tensor.h"

namespace paddle {

/// A sparse linear map from the places of an axis to those of another.
struct Taps {
  struct Tap {
    int64_t to, from;
    float weight;
  };

  /// The map that takes a gradient back.
  Taps transposed() const;

  int64_t toLength, fromLength;
  std::vector<Tap> all;  ///< in any order
};

/// The tensor has floats, and `taps.fromLength` places along the axis.
Tensor sumTaps(const Tensor& tensor, int axis, const Taps& taps);

/// Of floats or ids. Each sum includes its own place.
Tensor runningSums(const Tensor& tensor, int axis, bool runsBackwards = false);

}  // namespace paddle
