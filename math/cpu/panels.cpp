// Copies the sides of a product into the order in which `multiplySmall` reads them.

#include <algorithm>

#include "math/cpu/lookahead.h"
#include "math/cpu/small_product.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/panels.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
constexpr Floats kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr int kPanel = 2 * kLanes;

/// One panel, value by value, from row `k` on.
void packPlainly(const float* matrix, int64_t k, int64_t depth, int64_t cols, int64_t depthStride,
                 int64_t colStride, float* panel) {
  for (; k < depth; ++k) {
    float* row = panel + k * kPanel;
    hn::StoreU(hn::Zero(kFloats), kFloats, row);
    hn::StoreU(hn::Zero(kFloats), kFloats, row + kLanes);
    for (int j = 0; j < cols; ++j) row[j] = matrix[k * depthStride + j * colStride];
  }
}

#if HWY_TARGET == HWY_SCALAR
void packTransposed(const float* matrix, int64_t depth, int64_t colStride, float* panel) {
  packPlainly(matrix, 0, depth, kPanel, 1, colStride, panel);
}
#else
/// Four floats from every fourth row. Loads cross a vector's blocks more cheaply than shuffles do.
template <class D>
HWY_INLINE hn::Vec<D> loadFours(D d, const float* first, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, first);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, loadFours(half, first + hn::MaxLanes(half) * stride, stride),
                       loadFours(half, first, stride));
  }
}

/// From four floats of each of `kLanes` rows, to four vectors of a panel.
HWY_INLINE void transposeFours(const float* from, int64_t stride, float* panel) {
  const auto row0 = loadFours(kFloats, from, stride);
  const auto row1 = loadFours(kFloats, from + stride, stride);
  const auto row2 = loadFours(kFloats, from + 2 * stride, stride);
  const auto row3 = loadFours(kFloats, from + 3 * stride, stride);
  const auto low02 = hn::InterleaveLower(kFloats, row0, row2);
  const auto low13 = hn::InterleaveLower(kFloats, row1, row3);
  const auto high02 = hn::InterleaveUpper(kFloats, row0, row2);
  const auto high13 = hn::InterleaveUpper(kFloats, row1, row3);
  hn::StoreU(hn::InterleaveLower(kFloats, low02, low13), kFloats, panel);
  hn::StoreU(hn::InterleaveUpper(kFloats, low02, low13), kFloats, panel + kPanel);
  hn::StoreU(hn::InterleaveLower(kFloats, high02, high13), kFloats, panel + 2 * kPanel);
  hn::StoreU(hn::InterleaveUpper(kFloats, high02, high13), kFloats, panel + 3 * kPanel);
}

/// One whole panel.
void packTransposed(const float* matrix, int64_t depth, int64_t colStride, float* panel) {
  const int64_t whole = depth / 4 * 4;
  for (int j = 0; j < kPanel; j += kLanes) {
    for (int64_t k = 0; k < whole; k += 4) {
      transposeFours(matrix + j * colStride + k, colStride, panel + k * kPanel + j);
    }
  }
  packPlainly(matrix, whole, depth, kPanel, 1, colStride, panel);
}
#endif

void packPanels(const float* matrix, int64_t depth, int64_t cols, int64_t depthStride,
                int64_t colStride, float* panels) {
  const int64_t stride = Panels::stride(depth);
  const int64_t whole = cols / kPanel;
  if (colStride == 1) {
    // Row by row. The hardware does not see the next rows coming.
    constexpr int kRowsAhead = 4;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t i = 0; i < whole; ++i) {
        const float* from = matrix + k * depthStride + i * kPanel;
        for (int j = 0; j < kPanel; j += kFloatsPerLine) {
          __builtin_prefetch(from + kRowsAhead * depthStride + j);
        }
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

void packStrips(const float* matrix, int64_t depth, int64_t rows, int64_t depthStride,
                float* strips) {
  const int64_t height = rowsTogether();
  for (int64_t first = 0; first < rows; first += height) {
    const float* from = matrix + first;
    float* to = strips + first * depth;
    // Whole vectors overlap what comes next, which is written later.
    const int64_t inVectors = (height + kLanes - 1) / kLanes * kLanes;
    const int64_t quick = first + inVectors <= rows ? depth - 1 : 0;
    int64_t k = 0;
    for (; k < quick; ++k, from += depthStride, to += height) {
      for (int64_t i = 0; i < height; i += kLanes) {
        hn::StoreU(hn::LoadU(kFloats, from + i), kFloats, to + i);
      }
    }
    for (; k < depth; ++k, from += depthStride, to += height) {
      std::copy_n(from, std::min(height, rows - first), to);
    }
  }
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {

HWY_EXPORT(packPanels);
HWY_EXPORT(packStrips);

void packPanels(const float* matrix, int64_t depth, int64_t cols, int64_t depthStride,
                int64_t colStride, float* panels) {
  HWY_DYNAMIC_DISPATCH(packPanels)(matrix, depth, cols, depthStride, colStride, panels);
}

void packStrips(const float* matrix, int64_t depth, int64_t rows, int64_t depthStride,
                float* strips) {
  HWY_DYNAMIC_DISPATCH(packStrips)(matrix, depth, rows, depthStride, strips);
}

}  // namespace paddle
#endif
