// The vectorised forms of the kernels that run down the rows of sequences.

#include "math/cpu/tuned_kernels.h"
#include "math/kernels/indexing.h"
#include "math/kernels/segments.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/segment_loops.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using OneFloat = hn::CappedTag<float, 1>;

/// Columns of one segment that stay in registers while the rows go by.
template <class Tag, int kVectors>
struct Band {
  using V = hn::Vec<Tag>;
  static constexpr Tag kTag{};
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr int64_t kColumns = kVectors * kLanes;

  static HWY_INLINE V load(const float* row, int i) { return hn::LoadU(kTag, row + i * kLanes); }

  static HWY_INLINE void put(const V* values, float* row, bool adds) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      hn::StoreU(adds ? hn::Add(load(row, i), values[i]) : values[i], kTag, row + i * kLanes);
    }
  }

  static HWY_INLINE void run(const SumSegment& kernel, int64_t s, int64_t col) {
    V sums[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      sums[i] = kernel.adds ? load(kernel.sums[s] + col, i) : hn::Zero(kTag);
    }
    for (int64_t row = kernel.offsets[s]; row < kernel.offsets[s + 1]; ++row) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i)
        sums[i] = hn::Add(sums[i], load(kernel.values[row] + col, i));
    }
    put(sums, kernel.sums[s] + col, false);
  }

  static HWY_INLINE void run(const SpreadOverSegment& kernel, int64_t s, int64_t col) {
    V values[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) values[i] = load(kernel.values[s] + col, i);
    for (int64_t row = kernel.offsets[s]; row < kernel.offsets[s + 1]; ++row) {
      put(values, kernel.result[row] + col, kernel.adds);
    }
  }

  /// The winners are counted from the segment's first row, so that they fit in lanes of 32 bits.
  static HWY_INLINE void run(const MaxOfSegment& kernel, int64_t s, int64_t col) {
    const hn::RebindToSigned<Tag> integers;
    const int64_t first = kernel.offsets[s];
    V maxima[kVectors];
    V winners[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      maxima[i] = load(kernel.values[first] + col, i);
      winners[i] = hn::Zero(kTag);
    }
    for (int64_t row = first + 1; row < kernel.offsets[s + 1]; ++row) {
      const V number = hn::BitCast(kTag, hn::Set(integers, static_cast<int32_t>(row - first)));
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        const V value = load(kernel.values[row] + col, i);
        const auto wins = hn::Or(hn::Gt(value, maxima[i]), hn::IsNaN(value));
        maxima[i] = hn::IfThenElse(wins, value, maxima[i]);
        winners[i] = hn::IfThenElse(wins, number, winners[i]);
      }
    }
    put(maxima, kernel.maxima[s] + col, false);
    int32_t numbers[kColumns];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      hn::StoreU(hn::BitCast(integers, winners[i]), integers, numbers + i * kLanes);
    }
    int64_t* rows = kernel.rows[s] + col;
    for (int64_t j = 0; j < kColumns; ++j) rows[j] = first + numbers[j];
  }
};

template <class Kernel>
HWY_INLINE void runInBands(const Kernel kernel, int64_t begin, int64_t end) {
  using Wide = Band<Floats, 4>;
  using Narrow = Band<Floats, 1>;
  const int64_t cols = kernel.values.cols;
  for (int64_t s = begin; s < end; ++s) {
    const int64_t rows = kernel.offsets[s + 1] - kernel.offsets[s];
    if (rows == 0 || rows > INT32_MAX) {
      callKernel(kernel, s);
      continue;
    }
    int64_t col = 0;
    for (; col + Wide::kColumns <= cols; col += Wide::kColumns) Wide::run(kernel, s, col);
    for (; col + Narrow::kColumns <= cols; col += Narrow::kColumns) Narrow::run(kernel, s, col);
    for (; col < cols; ++col) Band<OneFloat, 1>::run(kernel, s, col);
  }
}

void sumRows(const SumSegment& kernel, int64_t begin, int64_t end) {
  runInBands(kernel, begin, end);
}

void spreadRows(const SpreadOverSegment& kernel, int64_t begin, int64_t end) {
  runInBands(kernel, begin, end);
}

void maxOfRows(const MaxOfSegment& kernel, int64_t begin, int64_t end) {
  runInBands(kernel, begin, end);
}

/// Takes all its bands of a row at once, so that it reads memory in order.
void scatterRows(const ScatterAddRows& given, int64_t begin, int64_t end) {
  const ScatterAddRows kernel = given;
  const Floats floats;
  constexpr int64_t kLanes = hn::MaxLanes(floats);
  const int64_t last = HWY_MIN(end * kColumnsTogether, kernel.table.cols);
  for (int64_t row = 0; row < kernel.rows; ++row) {
    const int64_t id = *kernel.ids[row];
    if (id < 0) continue;
    const float* values = kernel.values[row];
    float* sums = kernel.table[id];
    int64_t j = begin * kColumnsTogether;
    for (; j + kLanes <= last; j += kLanes) {
      hn::StoreU(hn::Add(hn::LoadU(floats, sums + j), hn::LoadU(floats, values + j)), floats,
                 sums + j);
    }
    for (; j < last; ++j) sums[j] += values[j];
  }
}

/// Sums in doubles, as the plain form does.
HWY_INLINE float sumOf(const float* values, int64_t count) {
  const hn::ScalableTag<double> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  constexpr int64_t kLanes = hn::MaxLanes(doubles);
  auto sums = hn::Zero(doubles);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    sums = hn::Add(sums, hn::PromoteTo(doubles, hn::LoadU(floats, values + i)));
  }
  double total = hn::GetLane(hn::SumOfLanes(doubles, sums));
  for (; i < count; ++i) total += values[i];
  return static_cast<float>(total);
}

/// Skips NaNs.
HWY_INLINE float maxOf(const float* values, int64_t count) {
  const Floats floats;
  constexpr int64_t kLanes = hn::MaxLanes(floats);
  auto maxima = hn::Set(floats, -INFINITY);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto value = hn::LoadU(floats, values + i);
    maxima = hn::IfThenElse(hn::Lt(maxima, value), value, maxima);
  }
  float most = hn::GetLane(hn::MaxOfLanes(floats, maxima));
  for (; i < count; ++i) most = most < values[i] ? values[i] : most;
  return most;
}

void reduceColumn(const ReduceWithinSequences& kernel, int64_t begin, int64_t end) {
  const Floats floats;
  constexpr int64_t kLanes = hn::MaxLanes(floats);
  for (int64_t s = begin; s < end; ++s) {
    if (kernel.column.stride != 1 || kernel.result.stride != 1) {
      callKernel(kernel, s);
      continue;
    }
    const int64_t count = kernel.offsets[s + 1] - kernel.offsets[s];
    const float* values = kernel.column[kernel.offsets[s]];
    const float total =
        kernel.reduction == Reduction::Sum ? sumOf(values, count) : maxOf(values, count);
    float* result = kernel.result[kernel.offsets[s]];
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) hn::StoreU(hn::Set(floats, total), floats, result + i);
    for (; i < count; ++i) result[i] = total;
  }
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(SumSegment, sumRows);
PADDLE_TUNE(SpreadOverSegment, spreadRows);
PADDLE_TUNE(MaxOfSegment, maxOfRows);
PADDLE_TUNE(ScatterAddRows, scatterRows);
PADDLE_TUNE(ReduceWithinSequences, reduceColumn);

}  // namespace
}  // namespace paddle
#endif
