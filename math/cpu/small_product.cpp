#include "math/cpu/small_product.h"

#include <algorithm>
#include <array>
#include <utility>

#include "math/cpu/lookahead.h"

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
/// Their sums fill three quarters of the registers.
constexpr int kMostRows = (kLanes == 16 ? 2 : 1) * SmallProduct::kRowsTogether;
/// Two lines a step come from the second-level cache faster if they are asked for.
constexpr int kStepsAhead = 8;

/// In an unrolled loop, GCC would let the sums wander between registers, and then move them back.
template <int kVectors>
HWY_INLINE void addProduct(V& sum, V a, V b) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
  if constexpr (kVectors == 2) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return;
  }
#endif
  sum = hn::MulAdd(a, b, sum);
}

/// Some rows of the left side, a step of the depth at a time.
template <int kRows, bool kIsTransposed>
class LeftRows {
 public:
  HWY_INLINE LeftRows(const SmallProduct& product, int64_t row)
      : stride_(kIsTransposed ? product.leftDepthStride : product.leftRowStride) {
#pragma GCC unroll 4
    for (int i = 0; i < kBases; ++i) {
      bases_[i] = product.left + (row + i * kRowsToBase) * product.leftRowStride;
    }
  }

  HWY_INLINE V at(int row) const {
    if (kIsTransposed) return hn::Set(kFloats, bases_[0][row]);
    return hn::Set(kFloats, bases_[row / kRowsToBase][row % kRowsToBase * stride_]);
  }

  HWY_INLINE void advance() {
#pragma GCC unroll 4
    for (const float*& base : bases_) base += kIsTransposed ? stride_ : 1;
  }

  /// Or the compiler keeps a pointer for each row, and runs out of registers.
  HWY_INLINE void hideFromCompiler() {
#pragma GCC unroll 4
    for (const float*& base : bases_) asm("" : "+r"(base));
  }

 private:
  /// An address can hold once or twice the stride.
  static constexpr int kRowsToBase = 3;
  static constexpr int kBases = kIsTransposed ? 1 : (kRows - 1) / kRowsToBase + 1;

  const float* bases_[kBases];
  int64_t stride_;
};

/// A block of the result whose sums all stay in registers.
template <int kRows, int kVectors, bool kIsTransposed>
void multiplyBlock(const SmallProduct& product, const float* right, int64_t row, int64_t col) {
  constexpr int kSums = kRows * kVectors;
  // The shorter side varies fastest, since its operands are the ones that wait in registers.
  const auto rowOf = [](int i) { return kRows < kVectors ? i % kRows : i / kVectors; };
  const auto vectorOf = [](int i) { return kRows < kVectors ? i / kRows : i % kVectors; };
  const int64_t rightStride = product.rightStride;
  const int64_t panelStride = product.panelStride;
  LeftRows<kRows, kIsTransposed> left(product, row);

  // A long sum leaves time to fetch the result's lines.
  if (product.depth >= 64) {
    const float* line = product.result + row * product.resultStride + col;
    for (int i = 0; i < kRows; ++i, line += product.resultStride) {
      for (int j = 0; j < kVectors * kLanes; j += kFloatsPerLine) __builtin_prefetch(line + j, 1);
    }
  }
  V sums[kSums];
#pragma GCC unroll 24
  for (int i = 0; i < kSums; ++i) sums[i] = hn::Zero(kFloats);
  const auto addTerms = [&]() HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 24
    for (int i = 0; i < kSums; ++i) {
      const float* weights = right + vectorOf(i) / 2 * panelStride + vectorOf(i) % 2 * kLanes;
      addProduct<kVectors>(sums[i], left.at(rowOf(i)), hn::LoadU(kFloats, weights));
    }
    if constexpr (kLanes == 16 && kVectors == 2) {
      __builtin_prefetch(right + kStepsAhead * kPanel);
      __builtin_prefetch(right + kStepsAhead * kPanel + kLanes);
    }
    left.advance();
    right += rightStride;
  };

  // A line for each 24 multiplications is about as fast as memory gives them.
  constexpr int kStepsTogether = kSums > 12 ? 2 : 4;
  Lookahead::Run run = product.ahead != nullptr ? product.ahead->current() : Lookahead::Run{};
  int64_t k = product.depth;
  for (; k >= kStepsTogether; k -= kStepsTogether) {
    if (run.next < run.end) {
      __builtin_prefetch(run.next, 0, 2);
      __builtin_prefetch(run.next + kFloatsPerLine, 0, 2);
      run.next += 2 * kFloatsPerLine;
    }
#pragma GCC unroll 4
    for (int i = 0; i < kStepsTogether; ++i) addTerms();
    left.hideFromCompiler();
  }
#pragma GCC unroll 1
  for (; k > 0; --k) addTerms();
  if (product.ahead != nullptr) product.ahead->current() = run;

  const int64_t resultStride = product.resultStride;
  float* result = product.result + row * resultStride + col;
  const auto place = [=](int i) { return result + rowOf(i) * resultStride + vectorOf(i) * kLanes; };
  if (product.adds) {
#pragma GCC unroll 24
    for (int i = 0; i < kSums; ++i) sums[i] = hn::Add(sums[i], hn::LoadU(kFloats, place(i)));
  }
#pragma GCC unroll 24
  for (int i = 0; i < kSums; ++i) hn::StoreU(sums[i], kFloats, place(i));
}

template <int kVectors, bool kIsTransposed, int... kFewerRows>
constexpr auto blockOfEachHeight(std::integer_sequence<int, kFewerRows...> /*heights*/) {
  return std::array{multiplyBlock<kFewerRows + 1, kVectors, kIsTransposed>...};
}

/// All rows of one panel. The last two blocks share theirs evenly, since a low block leaves the
/// multipliers idle.
template <int kVectors, bool kIsTransposed>
void multiplyPanel(const SmallProduct& product, const float* right, int64_t col) {
  static constexpr auto kBlocks =
      blockOfEachHeight<kVectors, kIsTransposed>(std::make_integer_sequence<int, kMostRows>());
  for (int64_t row = 0; row < product.rows;) {
    const int64_t rest = product.rows - row;
    const int64_t rows = rest <= kMostRows ? rest : std::min<int64_t>(kMostRows, (rest + 1) / 2);
    kBlocks[rows - 1](product, right, row, col);
    row += rows;
  }
}

/// So few rows need several panels at once to keep the multipliers busy. Returns the panels done.
template <int kRows, int kPanels, bool kIsTransposed>
int64_t multiplyFewRows(const SmallProduct& product) {
  int64_t panel = 0;
  for (; (panel + kPanels) * kPanel <= product.cols; panel += kPanels) {
    multiplyBlock<kRows, 2 * kPanels, kIsTransposed>(
        product, product.right + panel * product.panelStride, 0, panel * kPanel);
  }
  return panel;
}

/// For the last panel, where the result ends inside a vector: it goes through a buffer.
template <bool kIsTransposed>
void multiplyPartPanel(const SmallProduct& product, const float* right, int64_t col) {
  HWY_ALIGN float sums[2 * kMostRows][kPanel];
  const int64_t cols = product.cols - col;
  const auto multiply =
      cols > kLanes ? multiplyPanel<2, kIsTransposed> : multiplyPanel<1, kIsTransposed>;
  SmallProduct part = product;
  part.result = sums[0];
  part.resultStride = kPanel;
  part.adds = false;
  for (int64_t first = 0; first < product.rows; first += part.rows) {
    part.left = product.left + first * product.leftRowStride;
    part.rows = std::min<int64_t>(std::ssize(sums), product.rows - first);
    multiply(part, right, 0);
    for (int64_t row = 0; row < part.rows; ++row) {
      float* result = product.result + (first + row) * product.resultStride + col;
      for (int64_t j = 0; j < cols; ++j) {
        result[j] = product.adds ? result[j] + sums[row][j] : sums[row][j];
      }
    }
  }
}

/// One panel's share: a line of each row, or more if there are few panels.
HWY_INLINE void fetchNextLeft(const SmallProduct& product, int64_t panel) {
  const int64_t panels = (product.cols + kPanel - 1) / kPanel;
  for (int64_t k = panel * kFloatsPerLine; k < product.depth; k += panels * kFloatsPerLine) {
    for (int64_t row = 0; row < product.rows; ++row) {
      __builtin_prefetch(product.nextLeft + row * product.leftRowStride + k, 0, 2);
    }
  }
}

template <bool kIsTransposed>
void multiplyPanels(const SmallProduct& product) {
  int64_t panel = 0;
  if (product.rows == 1) panel = multiplyFewRows<1, 4, kIsTransposed>(product);
  if (product.rows == 2) panel = multiplyFewRows<2, 2, kIsTransposed>(product);
  if (product.rows == 3) panel = multiplyFewRows<3, 2, kIsTransposed>(product);
  for (int64_t col = panel * kPanel; col < product.cols; col += kPanel, ++panel) {
    if (product.nextLeft != nullptr) fetchNextLeft(product, panel);
    const float* right = product.right + panel * product.panelStride;
    const int64_t rest = product.cols - col;
    if (rest >= kPanel) {
      multiplyPanel<2, kIsTransposed>(product, right, col);
    } else if (rest == kLanes) {
      multiplyPanel<1, kIsTransposed>(product, right, col);
    } else {
      multiplyPartPanel<kIsTransposed>(product, right, col);
    }
  }
}

void multiplyWithAnyStrides(const SmallProduct& product) {
  if (product.leftDepthStride == 1) return multiplyPanels<false>(product);
  if (product.leftRowStride == 1) return multiplyPanels<true>(product);
  SmallProduct one = product;
  one.rows = 1;
  for (int64_t row = 0; row < product.rows; ++row) {
    one.left = product.left + row * product.leftRowStride;
    one.result = product.result + row * product.resultStride;
    multiplyPanels<true>(one);
  }
}

void multiplySmall(const SmallProduct& first, const Repeats& repeats) {
  SmallProduct product = first;
  if (product.panelStride == 0) product.panelStride = kPanel;
  for (int64_t i = 0; i < repeats.count; ++i) {
    product.left = first.left + i * repeats.leftStep;
    product.right = first.right + i * repeats.rightStep;
    product.result = first.result + i * repeats.resultStep;
    multiplyWithAnyStrides(product);
  }
}

int vectorLanes() { return kLanes; }
int rowsTogether() { return kMostRows; }

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {

HWY_EXPORT(multiplySmall);
HWY_EXPORT(vectorLanes);
HWY_EXPORT(rowsTogether);

void multiplySmall(const SmallProduct& first, const Repeats& repeats) {
  HWY_DYNAMIC_DISPATCH(multiplySmall)(first, repeats);
}

void multiplySmall(const SmallProduct& product) { multiplySmall(product, {1, 0, 0, 0}); }

void multiplyStrips(const SmallProduct& whole, int64_t stride) {
  const int64_t height = rowsTogether();
  SmallProduct strip = whole;
  for (int64_t rest = whole.rows; rest > 0; rest -= height) {
    strip.rows = std::min(height, rest);
    strip.nextLeft = rest > height && whole.leftDepthStride == 1 ? strip.left + stride : nullptr;
    multiplySmall(strip);
    strip.left += stride;
    strip.result += height * whole.resultStride;
  }
}

int vectorLanes() { return HWY_DYNAMIC_DISPATCH(vectorLanes)(); }

int rowsTogether() { return HWY_DYNAMIC_DISPATCH(rowsTogether)(); }

}  // namespace paddle
#endif
