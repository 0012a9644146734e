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
constexpr int kPanel = 2 * kLanes;
constexpr int kLine = 16;  // floats in a line of the cache

/// A block of the result whose sums all stay in registers.
template <int kRows, int kVectors>
HWY_INLINE void multiplyBlock(const SmallProduct& product, const float* right, int64_t row,
                              int64_t col) {
  constexpr int kSums = kRows * kVectors;
  // The shorter side varies fastest, since its operands are the ones that wait in registers.
  const auto rowOf = [](int i) { return kRows < kVectors ? i % kRows : i / kVectors; };
  const auto vectorOf = [](int i) { return kRows < kVectors ? i / kRows : i % kVectors; };
  const int64_t rowStride = product.leftRowStride;
  const int64_t panelStride = product.panelStride;
  const int64_t resultStride = product.resultStride;
  const float* left = product.left + row * rowStride;
  float* result = product.result + row * resultStride + col;
  const auto place = [=](int i) { return result + rowOf(i) * resultStride + vectorOf(i) * kLanes; };

  // A long sum leaves time to fetch the result's lines.
  if (product.depth >= 64) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) __builtin_prefetch(result + i * resultStride, 1);
  }
  V sums[kSums];
#pragma GCC unroll 16
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Zero(kFloats);
#pragma GCC unroll 2
  for (int64_t k = product.depth; k > 0; --k) {
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) {
      const float* weights = right + vectorOf(i) / 2 * panelStride + vectorOf(i) % 2 * kLanes;
      sums[i] = hn::MulAdd(hn::Set(kFloats, left[rowOf(i) * rowStride]),
                           hn::LoadU(kFloats, weights), sums[i]);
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

/// Six rows at a time, unless fewer than four would remain: those leave the multipliers idle.
template <int kVectors>
void multiplyColumns(const SmallProduct& product, const float* right, int64_t col) {
  for (int64_t row = 0; row < product.rows;) {
    const int64_t rest = product.rows - row;
    if (rest == 13 || rest == 9 || rest == 5) {
      multiplyBlock<5, kVectors>(product, right, row, col);
      row += 5;
    } else if (rest == 8 || rest == 7 || rest == 4) {
      multiplyBlock<4, kVectors>(product, right, row, col);
      row += 4;
    } else if (rest >= 6) {
      multiplyBlock<6, kVectors>(product, right, row, col);
      row += 6;
    } else if (rest == 3) {
      return multiplyBlock<3, kVectors>(product, right, row, col);
    } else if (rest == 2) {
      return multiplyBlock<2, kVectors>(product, right, row, col);
    } else {
      return multiplyBlock<1, kVectors>(product, right, row, col);
    }
  }
}

/// So few rows need several panels at once to keep the multipliers busy. Returns the panels done.
template <int kRows, int kPanels>
int64_t multiplyFewRows(const SmallProduct& product) {
  int64_t panel = 0;
  for (; (panel + kPanels) * kPanel <= product.cols; panel += kPanels) {
    multiplyBlock<kRows, 2 * kPanels>(product, product.right + panel * product.panelStride, 0,
                                      panel * kPanel);
  }
  return panel;
}

/// One panel's share: a line of each row, or more if there are few panels.
HWY_INLINE void fetchNextLeft(const SmallProduct& product, int64_t panel) {
  for (int64_t k = panel * kLine; k < product.depth; k += product.cols / kPanel * kLine) {
    for (int64_t row = 0; row < product.rows; ++row) {
      __builtin_prefetch(product.nextLeft + row * product.leftRowStride + k, 0, 2);
    }
  }
}

void multiplySmall(const SmallProduct& given) {
  SmallProduct product = given;
  if (product.panelStride == 0) product.panelStride = kPanel;
  int64_t panel = 0;
  if (product.rows == 1) panel = multiplyFewRows<1, 4>(product);
  if (product.rows == 2) panel = multiplyFewRows<2, 2>(product);
  if (product.rows == 3) panel = multiplyFewRows<3, 2>(product);
  for (int64_t col = panel * kPanel; col < product.cols; col += kPanel, ++panel) {
    if (product.nextLeft != nullptr) fetchNextLeft(product, panel);
    const auto multiply = col + kPanel <= product.cols ? multiplyColumns<2> : multiplyColumns<1>;
    multiply(product, product.right + panel * product.panelStride, col);
  }
}

HWY_INLINE void transposeFourByFour(const float* from, int64_t stride, float* panel) {
  // In this place both compilers heed the alignment.
  using Four [[gnu::vector_size(16), gnu::aligned(4), gnu::may_alias]] = float;
  const auto row = [=](int i) { return *reinterpret_cast<const Four*>(from + i * stride); };
  const auto column = [=](int i) { return reinterpret_cast<Four*>(panel + i * kPanel); };
  const Four low01 = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const Four low23 = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const Four high01 = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const Four high23 = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  *column(0) = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  *column(1) = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  *column(2) = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  *column(3) = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

/// One panel, value by value, from row `k` on.
void packPlainly(const float* matrix, int64_t k, int64_t depth, int64_t cols, int64_t depthStride,
                 int64_t colStride, float* panel) {
  for (; k < depth; ++k) {
    for (int j = 0; j < kPanel; ++j) {
      panel[k * kPanel + j] = j < cols ? matrix[k * depthStride + j * colStride] : 0;
    }
  }
}

/// One whole panel. It finishes four cache lines of the source before it starts on others.
void packTransposed(const float* matrix, int64_t depth, int64_t colStride, float* panel) {
  const int64_t whole = kPanel % 4 == 0 ? depth / kLine * kLine : 0;
  for (int64_t line = 0; line < whole; line += kLine) {
    for (int j = 0; j < kPanel; j += 4) {
      for (int64_t k = line; k < line + kLine; k += 4) {
        transposeFourByFour(matrix + j * colStride + k, colStride, panel + k * kPanel + j);
      }
    }
  }
  packPlainly(matrix, whole, depth, kPanel, 1, colStride, panel);
}

void packPanels(const float* matrix, int64_t depth, int64_t cols, int64_t depthStride,
                int64_t colStride, float* panels) {
  const int64_t stride = Panels::stride(depth);
  const int64_t whole = cols / kPanel;
  if (colStride == 1) {
    // Row by row. The hardware does not see the next rows coming.
    constexpr int kRowsAhead = 4;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < whole; ++i) {
        __builtin_prefetch(matrix + (k + kRowsAhead) * depthStride + i * kPanel);
        const float* from = matrix + k * depthStride + i * kPanel;
        float* to = panels + i * stride + k * kPanel;
        hn::StoreU(hn::LoadU(kFloats, from), kFloats, to);
        hn::StoreU(hn::LoadU(kFloats, from + kLanes), kFloats, to + kLanes);
      }
    }
  } else {
    for (int64_t i = 0; i < whole; ++i) {
      packTransposed(matrix + i * kPanel * colStride, depth, colStride, panels + i * stride);
    }
  }
  if (cols % kPanel == 0) return;
  packPlainly(matrix + whole * kPanel * colStride, 0, depth, cols % kPanel, depthStride, colStride,
              panels + whole * stride);
}

int vectorLanes() { return kLanes; }

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {

HWY_EXPORT(multiplySmall);
HWY_EXPORT(packPanels);
HWY_EXPORT(vectorLanes);

void multiplySmall(const SmallProduct& product) { HWY_DYNAMIC_DISPATCH(multiplySmall)(product); }

void packPanels(const float* matrix, int64_t depth, int64_t cols, int64_t depthStride,
                int64_t colStride, float* panels) {
  HWY_DYNAMIC_DISPATCH(packPanels)(matrix, depth, cols, depthStride, colStride, panels);
}

int vectorLanes() { return HWY_DYNAMIC_DISPATCH(vectorLanes)(); }

}  // namespace paddle
#endif
