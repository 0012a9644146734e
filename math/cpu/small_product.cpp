#include "math/cpu/small_product.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/small_product.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);

/// A block of the result whose sums all stay in registers.
template <int kRows, int kVectors>
HWY_INLINE void multiplyBlock(const SmallProduct& product, int64_t row, int64_t col) {
  const int64_t rowStride = product.leftRowStride;
  const int64_t resultStride = product.resultStride;
  const float* left = product.left + row * rowStride;
  const float* right = product.right + col;
  float* result = product.result + row * resultStride + col;
  constexpr int kSums = kRows * kVectors;
  const auto place = [=](int i) {
    return result + i / kVectors * resultStride + i % kVectors * kLanes;
  };

  V sums[kSums];
#pragma GCC unroll 16
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Zero(kFloats);
#pragma GCC unroll 2
  for (int64_t k = product.depth; k > 0; --k) {
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) {
      sums[i] = hn::MulAdd(hn::Set(kFloats, left[i / kVectors * rowStride]),
                           hn::LoadU(kFloats, right + i % kVectors * kLanes), sums[i]);
    }
    left += product.leftDepthStride;
    right += product.rightStride;
  }
  if (product.adds) {
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) sums[i] = hn::Add(sums[i], hn::LoadU(kFloats, place(i)));
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSums; ++i) hn::StoreU(sums[i], kFloats, place(i));
}

/// Six rows at a time, but eight as twice four: fewer than four rows leave the multipliers idle.
template <int kVectors>
void multiplyColumns(const SmallProduct& product, int64_t col) {
  constexpr int kRows = SmallProduct::kRowsTogether;
  int64_t row = 0;
  for (; row + kRows <= product.rows && row + 8 != product.rows; row += kRows) {
    multiplyBlock<kRows, kVectors>(product, row, col);
  }
  for (; row + 4 <= product.rows; row += 4) multiplyBlock<4, kVectors>(product, row, col);
  for (; row < product.rows; ++row) multiplyBlock<1, kVectors>(product, row, col);
}

void multiplySmall(const SmallProduct& product) {
  int64_t col = 0;
  for (; col + 2 * kLanes <= product.cols; col += 2 * kLanes) multiplyColumns<2>(product, col);
  if (col < product.cols) multiplyColumns<1>(product, col);
}

int vectorLanes() { return kLanes; }

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {

HWY_EXPORT(multiplySmall);
HWY_EXPORT(vectorLanes);

void multiplySmall(const SmallProduct& product) { HWY_DYNAMIC_DISPATCH(multiplySmall)(product); }

int vectorLanes() { return HWY_DYNAMIC_DISPATCH(vectorLanes)(); }

}  // namespace paddle
#endif
