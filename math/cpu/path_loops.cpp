// The loops of math/kernels/path_loops.h in vectors, and the kernels that use them.

#include <algorithm>

#include "math/cpu/tuned_kernels.h"
#include "math/kernels/crf.h"
#include "math/kernels/ctc.h"
#include "math/kernels/viterbi.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/path_loops.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Rows are short and not padded: the last vector of one overlaps the vector before it, and a row
// shorter than a vector goes to the plain loop. Wider vectors would leave too many rows to that.
template <class Number>
using Tag = hn::CappedTag<Number, 32 / sizeof(Number)>;
template <class Number>
constexpr int64_t kLanes = hn::MaxLanes(Tag<Number>());

constexpr Tag<float> kFloats;
constexpr Tag<double> kDoubles;
using Floats = hn::Vec<Tag<float>>;
using Doubles = hn::Vec<Tag<double>>;

struct SumOfProducts {
  static HWY_INLINE Floats start() { return hn::Zero(kFloats); }
  static HWY_INLINE Floats add(Floats sum, Floats left, const float* right) {
    return hn::MulAdd(left, hn::LoadU(kFloats, right), sum);
  }
};

struct MaxOfSums {
  static HWY_INLINE Doubles start() { return hn::Set(kDoubles, -HUGE_VAL); }
  static HWY_INLINE Doubles add(Doubles most, Doubles left, const float* right) {
    const hn::Rebind<float, Tag<double>> narrow;
    return hn::Max(most, hn::Add(left, hn::PromoteTo(kDoubles, hn::LoadU(narrow, right))));
  }
};

/// The columns from `first` on whose results all stay in registers.
template <class Rule, int kVectors, class Number>
HWY_INLINE void foldColumns(const Number* row, FloatRows square, int64_t first, Number* result) {
  const Tag<Number> tag;
  int64_t columns[kVectors];
  hn::Vec<Tag<Number>> totals[kVectors];
#pragma GCC unroll 8
  for (int k = 0; k < kVectors; ++k) {
    columns[k] = std::min(first + k * kLanes<Number>, square.cols - kLanes<Number>);
    totals[k] = Rule::start();
  }
  for (int64_t i = 0; i < square.cols; ++i) {
    const auto left = hn::Set(tag, row[i]);
#pragma GCC unroll 8
    for (int k = 0; k < kVectors; ++k) {
      totals[k] = Rule::add(totals[k], left, square[i] + columns[k]);
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < kVectors; ++k) hn::StoreU(totals[k], tag, result + columns[k]);
}

template <class Rule, class Number>
void foldSquare(const Number* row, FloatRows square, Number* result) {
  int64_t first = 0;
  for (; square.cols - first > 4 * kLanes<Number>; first += 8 * kLanes<Number>) {
    foldColumns<Rule, 8>(row, square, first, result);
  }
  if (first < square.cols) foldColumns<Rule, 4>(row, square, first, result);
}

struct VectorLoops : Alone {
  static void sumProducts(const float* row, FloatRows square, float* result) {
    if (square.cols < kLanes<float>) return PlainLoops::sumProducts(row, square, result);
    foldSquare<SumOfProducts>(row, square, result);
  }

  static void maxSums(const double* row, FloatRows square, double* result) {
    if (square.cols < kLanes<double>) return PlainLoops::maxSums(row, square, result);
    foldSquare<MaxOfSums>(row, square, result);
  }

  static void logarithms(const float* values, int64_t count, float* results) {
    const int64_t last = count - kLanes<float>;
    if (last < 0) return PlainLoops::logarithms(values, count, results);
    for (int64_t next = 0; next < count; next += kLanes<float>) {
      const int64_t i = std::min(next, last);
      hn::StoreU(hn::Log(kFloats, hn::LoadU(kFloats, values + i)), kFloats, results + i);
    }
  }

  template <class Number>
  static void exponentials(Number* values, int64_t count) {
    const Tag<Number> tag;
    const int64_t last = count - kLanes<Number>;
    if (last < 0) return PlainLoops::exponentials(values, count);
    const auto end = hn::Exp(tag, hn::LoadU(tag, values + last));
    for (int64_t i = 0; i < last; i += kLanes<Number>) {
      hn::StoreU(hn::Exp(tag, hn::LoadU(tag, values + i)), tag, values + i);
    }
    hn::StoreU(end, tag, values + last);
  }

  static void mergeNeighbours(const double* from, int step, const double* skips, int64_t count,
                              double* result) {
    const int64_t last = count - kLanes<double>;
    if (last < 0) return PlainLoops::mergeNeighbours(from, step, skips, count, result);
    for (int64_t next = 0; next < count; next += kLanes<double>) {
      const int64_t s = std::min(next, last);
      const Doubles stays = hn::LoadU(kDoubles, from + s);
      const Doubles moves = hn::LoadU(kDoubles, from + s + step);
      const Doubles jumps =
          hn::Add(hn::LoadU(kDoubles, from + s + 2 * step), hn::LoadU(kDoubles, skips + s));
      // The largest of the three needs no exponential.
      const Doubles higher = hn::Max(stays, moves);
      const Doubles most = hn::Max(higher, jumps);
      const Doubles others = hn::Add(hn::Exp(kDoubles, hn::Sub(hn::Min(stays, moves), most)),
                                     hn::Exp(kDoubles, hn::Sub(hn::Min(higher, jumps), most)));
      const Doubles gain = hn::Log(kDoubles, hn::Add(hn::Set(kDoubles, 1), others));
      hn::StoreU(hn::Add(most, gain), kDoubles, result + s);
    }
  }
};

template <class Kernel>
void runEach(const Kernel& kernel, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) kernel.template run<VectorLoops>(i);
}

void crfForward(const CrfForward& kernel, int64_t begin, int64_t end) {
  runEach(kernel, begin, end);
}

void crfBackward(const CrfBackward& kernel, int64_t begin, int64_t end) {
  runEach(kernel, begin, end);
}

void viterbi(const Viterbi& kernel, int64_t begin, int64_t end) { runEach(kernel, begin, end); }

void alignLabels(const AlignLabels& kernel, int64_t begin, int64_t end) {
  runEach(kernel, begin, end);
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(CrfForward, crfForward);
PADDLE_TUNE(CrfBackward, crfBackward);
PADDLE_TUNE(Viterbi, viterbi);
PADDLE_TUNE(AlignLabels, alignLabels);

}  // namespace
}  // namespace paddle
#endif
