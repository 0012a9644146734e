#pragma once

// The kernel of math/strided.h. Each call handles one value.

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// The axes of a copy, fastest first.
struct StridedAxes {
  static constexpr int kMost = 8;

  struct Axis {
    int64_t length, sourceStride, destinationStride;
  };
  struct Places {
    int64_t source, destination;
  };

  Axis axes[kMost];
  int count;

  PADDLE_HOST_DEVICE Places placesOf(int64_t index) const {
    Places places{0, 0};
    for (int i = 0; i < count; ++i) {
      const int64_t place = index % axes[i].length;
      places.source += place * axes[i].sourceStride;
      places.destination += place * axes[i].destinationStride;
      index /= axes[i].length;
    }
    return places;
  }
};

template <class T>
struct CopyStrided {
  const T* source;
  T* destination;
  StridedAxes shape;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const StridedAxes::Places places = shape.placesOf(index);
    T& value = destination[places.destination];
    value = adds ? static_cast<T>(value + source[places.source]) : source[places.source];
  }
};

}  // namespace paddle
