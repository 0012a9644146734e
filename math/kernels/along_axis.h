#pragma once

// The kernels of math/along_axis.h. They work along the middle axis of [outer, length, inner].

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// A call makes the [count, inner] of one outer place. The taps of place i are those from
/// `starts[i]` up to `starts[i + 1]`.
struct SumTaps {
  const float* source;
  float* result;
  const int64_t* starts;
  const int64_t* places;
  const float* weights;
  int64_t length, count, inner;

  PADDLE_HOST_DEVICE float sumAt(const float* line, int64_t i) const {
    float sum = 0;
    for (int64_t tap = starts[i]; tap < starts[i + 1]; ++tap) {
      sum += weights[tap] * line[places[tap] * inner];
    }
    return sum;
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return count * inner; }
  PADDLE_HOST_DEVICE void operator()(int64_t outer, int64_t part) const {
    result[outer * parts() + part] =
        sumAt(source + outer * length * inner + part % inner, part / inner);
  }

  /// The host's form, whose inner loops vectorise.
  PADDLE_HOST_DEVICE void operator()(int64_t outer) const {
    const float* block = source + outer * length * inner;
    float* sums = result + outer * parts();
    for (int64_t i = 0; i < count; ++i, sums += inner) {
      if (inner == 1) {
        *sums = sumAt(block, i);
        continue;
      }
      for (int64_t j = 0; j < inner; ++j) sums[j] = 0;
      for (int64_t tap = starts[i]; tap < starts[i + 1]; ++tap) {
        const float* line = block + places[tap] * inner;
        const float weight = weights[tap];
        for (int64_t j = 0; j < inner; ++j) sums[j] += weight * line[j];
      }
    }
  }
};

/// A call is one line.
template <class T, class Total>
struct RunningSums {
  const T* source;
  T* result;
  int64_t length, inner;
  bool runsBackwards;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t first = index / inner * length * inner + index % inner;
    Total total = 0;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = first + (runsBackwards ? length - 1 - i : i) * inner;
      total += static_cast<Total>(source[at]);
      result[at] = static_cast<T>(total);
    }
  }
};

}  // namespace paddle
