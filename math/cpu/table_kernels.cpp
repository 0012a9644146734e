// The tuned forms of the kernels that visit a table's rows in no order. They ask for each row well
// before they need it, and are compiled apart for the narrow widths that tables usually have.

#include <algorithm>
#include <type_traits>

#include "math/cpu/lookahead.h"
#include "math/cpu/tuned_kernels.h"
#include "math/kernels/row_moves.h"
#include "math/kernels/sparse.h"
#include "math/kernels/table_rows.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/table_kernels.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kLanes = hn::MaxLanes(hn::ScalableTag<float>());

/// Enough to cover a wait for memory. Narrow rows pass more quickly.
constexpr int64_t rowsAhead(int64_t width) { return width < 8 ? 64 : 24; }

template <int64_t kWidth>
using Fixed = std::integral_constant<int64_t, kWidth>;

/// Calls `run` with the width as a constant, if it is a usual one, or else as it is.
template <class Run>
HWY_INLINE void withWidth(int64_t width, const Run& run) {
  if (width == 1) return run(Fixed<1>());
  if (width == 2) return run(Fixed<2>());
  if (width == 4) return run(Fixed<4>());
  if (width == 8) return run(Fixed<8>());
  if (width == 16) return run(Fixed<16>());
  run(width);
}

/// Covers the columns with whole vectors and then ever shorter ones: `visit(tag, column)`.
template <int kCount = kLanes, class Visit>
HWY_INLINE void forEachVector(int64_t width, const Visit& visit, int64_t col = 0) {
  if constexpr (kCount == kLanes) {
#pragma GCC unroll 2
    for (; col + kCount <= width; col += kCount) visit(hn::ScalableTag<float>(), col);
  } else if (col + kCount <= width) {
    visit(hn::CappedTag<float, kCount>(), col);
    col += kCount;
  }
  if constexpr (kCount > 1) forEachVector<kCount / 2>(width, visit, col);
}

/// A line that is asked for to be written need not be taken from the other cores a second time.
template <bool kToWrite>
HWY_INLINE void prefetchLine(const float* place) {
#if HWY_ARCH_X86_64
  // The built-in gives this instruction only with a flag that Highway's targets lack.
  if constexpr (kToWrite) {
    asm volatile("prefetchw %0" : : "m"(*place));
    return;
  }
#endif
  __builtin_prefetch(place, kToWrite);
}

/// The processor fetches the rest of a long row by itself.
template <bool kToWrite = false>
HWY_INLINE void prefetchRow(const float* row, int64_t width) {
  const int64_t last = std::min(width, 8 * kFloatsPerLine) - 1;
  for (int64_t col = 0; col <= last; col += kFloatsPerLine) prefetchLine<kToWrite>(row + col);
  if (last > 1) prefetchLine<kToWrite>(row + last);
}

HWY_INLINE void copyRow(const float* from, float* to, int64_t width) {
  forEachVector(width, [&](auto tag, int64_t col)
                           HWY_ATTR { hn::StoreU(hn::LoadU(tag, from + col), tag, to + col); });
}

HWY_INLINE void addRow(float weight, const float* from, float* to, int64_t width) {
  forEachVector(width, [&](auto tag, int64_t col) HWY_ATTR {
    const auto sum =
        hn::MulAdd(hn::Set(tag, weight), hn::LoadU(tag, from + col), hn::LoadU(tag, to + col));
    hn::StoreU(sum, tag, to + col);
  });
}

void gatherRows(const GatherRows& kernel, int64_t begin, int64_t end) {
  withWidth(kernel.table.cols, [&](auto width) HWY_ATTR {
    const auto [table, result, ids, adds] = kernel;
    int64_t asked = begin;
    for (int64_t row = begin; row < end; ++row) {
      for (; asked < std::min(row + rowsAhead(width), end); ++asked) {
        prefetchRow(table[std::max<int64_t>(*ids[asked], 0)], width);
      }
      const int64_t id = *ids[row];
      if (id < 0) {
        if (!adds) std::fill_n(result[row], int64_t{width}, 0.F);
      } else if (adds) {
        addRow(1, table[id], result[row], width);
      } else {
        copyRow(table[id], result[row], width);
      }
    }
  });
}

template <class... Moves>
HWY_INLINE void takeOutFields(int64_t begin, int64_t end, const TakeOutRows first,
                              const Moves... more) {
  withWidth(first.source.cols, [=](auto width) HWY_ATTR {
    const int64_t* const rows = first.rows;
    const int64_t ahead = rowsAhead(width);
    const auto ask = [&](int64_t row) HWY_ATTR {
      prefetchRow<true>(first.source[rows[row]], width);
      (prefetchRow<true>(more.source[rows[row]], width), ...);
    };
    for (int64_t row = begin; row < std::min(begin + ahead, end); ++row) ask(row);
    for (int64_t row = begin; row < end; ++row) {
      ask(std::min(row + ahead, end - 1));
      const int64_t id = rows[row];
      copyRow(first.source[id], first.result[row], width);
      (copyRow(more.source[id], more.result[row], width), ...);
    }
  });
}

void takeOutRows(const TakeOutRows& kernel, int64_t begin, int64_t end) {
  takeOutFields(begin, end, kernel);
}

void takeOutTwo(const MoveTwoFields<TakeOutRows>& kernel, int64_t begin, int64_t end) {
  takeOutFields(begin, end, kernel.first, kernel.second);
}

/// These rows have usually just been read.
template <class... Moves>
HWY_INLINE void putFields(int64_t begin, int64_t end, const PutRows<float> first,
                          const Moves... more) {
  withWidth(first.values.cols, [=](auto width) HWY_ATTR {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t id = first.rows[row];
      copyRow(first.values[row], first.destination[id], width);
      (copyRow(more.values[row], more.destination[id], width), ...);
    }
  });
}

void putRows(const PutRows<float>& kernel, int64_t begin, int64_t end) {
  putFields(begin, end, kernel);
}

void putTwo(const MoveTwoFields<PutRows<float>>& kernel, int64_t begin, int64_t end) {
  putFields(begin, end, kernel.first, kernel.second);
}

void addTransposedProduct(const AddTransposedProduct& kernel, int64_t firstBand, int64_t endBand) {
  const int64_t col = firstBand * kColumnsTogether;
  withWidth(std::min(endBand * kColumnsTogether, kernel.sums.cols) - col, [&](auto width) HWY_ATTR {
    const auto [left, right, sums, rows] = kernel;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t entry = left.offsets[row], stop = left.offsets[row + 1]; entry < stop; ++entry) {
        addRow(left.values == nullptr ? 1 : left.values[entry], right[row] + col,
               sums[left.columns[entry]] + col, width);
      }
    }
  });
}

void addRowTerms(const AddRowTerms& kernel, int64_t firstBand, int64_t endBand) {
  const int64_t col = firstBand * kColumnsTogether;
  withWidth(std::min(endBand * kColumnsTogether, kernel.sums.cols) - col, [&](auto width) HWY_ATTR {
    const auto [values, sums, terms, count] = kernel;
    for (int64_t i = 0; i < count; ++i) {
      if (2 * width >= kFloatsPerLine && i + rowsAhead(width) < count) {
        prefetchRow(values[terms[i + rowsAhead(width)].source] + col, width);
      }
      addRow(terms[i].weight, values[terms[i].source] + col, sums[terms[i].row] + col, width);
    }
  });
}

void multiplySparse(const MultiplySparse& kernel, int64_t begin, int64_t end) {
  withWidth(kernel.right.cols, [&](auto width) HWY_ATTR {
    const auto [left, right, product, adds] = kernel;
    const int64_t ahead = 2 * rowsAhead(width);
    const int64_t lastEntry = left.offsets[end] - 1;
    for (int64_t row = begin; row < end; ++row) {
      const auto forEachEntry = [&](const auto& add) HWY_ATTR {
        for (int64_t entry = left.offsets[row], stop = left.offsets[row + 1]; entry < stop;
             ++entry) {
          prefetchRow(right[left.columns[std::min(entry + ahead, lastEntry)]], width);
          add(left.values == nullptr ? 1 : left.values[entry], right[left.columns[entry]]);
        }
      };
      if (!adds) std::fill_n(product[row], int64_t{width}, 0.F);
      if constexpr (std::is_integral_v<decltype(width)>) {
        forEachEntry([&](float weight, const float* from)
                         HWY_ATTR { addRow(weight, from, product[row], width); });
      } else {
        // So few vectors stay in registers.
        static constexpr hn::CappedTag<float, decltype(width)::value> kTag;
        static constexpr int kStep = hn::MaxLanes(kTag);
        static constexpr int kVectors = decltype(width)::value / kStep;
        hn::Vec<decltype(kTag)> sums[kVectors];
        for (int i = 0; i < kVectors; ++i) sums[i] = hn::LoadU(kTag, product[row] + i * kStep);
        forEachEntry([&](float weight, const float* from) HWY_ATTR {
#pragma GCC unroll 4
          for (int i = 0; i < kVectors; ++i) {
            sums[i] = hn::MulAdd(hn::Set(kTag, weight), hn::LoadU(kTag, from + i * kStep), sums[i]);
          }
        });
        for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], kTag, product[row] + i * kStep);
      }
    }
  });
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(GatherRows, gatherRows);
PADDLE_TUNE(TakeOutRows, takeOutRows);
PADDLE_TUNE(MoveTwoFields<TakeOutRows>, takeOutTwo);
PADDLE_TUNE(PutRows<float>, putRows);
PADDLE_TUNE(MoveTwoFields<PutRows<float>>, putTwo);
PADDLE_TUNE(AddTransposedProduct, addTransposedProduct);
PADDLE_TUNE(AddRowTerms, addRowTerms);
PADDLE_TUNE(MultiplySparse, multiplySparse);

}  // namespace
}  // namespace paddle
#endif
