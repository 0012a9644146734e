// CopyStrided a line at a time, or where it transposes, in tiles that stay in the cache.

#include <algorithm>
#include <cstdlib>

#include "math/cpu/tuned_kernels.h"
#include "math/kernels/strided.h"

namespace paddle {
namespace {

using Axis = StridedAxes::Axis;

constexpr int64_t kTileSide = 32;

template <class T>
void copyLine(const T* __restrict from, T* __restrict to, int64_t count, Axis axis, bool adds) {
  if (axis.sourceStride == 1 && axis.destinationStride == 1) {
    if (!adds) return void(std::copy_n(from, count, to));
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(to[i] + from[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    T& value = to[i * axis.destinationStride];
    value =
        adds ? static_cast<T>(value + from[i * axis.sourceStride]) : from[i * axis.sourceStride];
  }
}

template <class T>
void copyRange(const CopyStrided<T>& kernel, int64_t begin, int64_t end) {
  const Axis along = kernel.shape.axes[0];
  const Axis across = kernel.shape.axes[1];
  const bool transposes = std::abs(along.sourceStride) > std::abs(across.sourceStride);
  while (begin < end) {
    // A part of one line, or whole lines up to the end of the second axis.
    const int64_t count = std::min(along.length - begin % along.length, end - begin);
    const int64_t linesLeft = across.length - begin / along.length % across.length;
    const int64_t lines =
        count < along.length ? 1 : std::min({linesLeft, (end - begin) / count, kTileSide});
    const int64_t piece = transposes ? kTileSide : count;
    const StridedAxes::Places corner = kernel.shape.placesOf(begin);
    for (int64_t done = 0; done < count; done += piece) {
      const T* from = kernel.source + corner.source + done * along.sourceStride;
      T* to = kernel.destination + corner.destination + done * along.destinationStride;
      for (int64_t line = 0; line < lines; ++line) {
        copyLine(from + line * across.sourceStride, to + line * across.destinationStride,
                 std::min(piece, count - done), along, kernel.adds);
      }
    }
    begin += lines * count;
  }
}

const bool kFloatsTuned = tuneKernel<CopyStrided<float>, copyRange<float>>();
const bool kIdsTuned = tuneKernel<CopyStrided<int64_t>, copyRange<int64_t>>();
const bool kFlagsTuned = tuneKernel<CopyStrided<bool>, copyRange<bool>>();

}  // namespace
}  // namespace paddle
