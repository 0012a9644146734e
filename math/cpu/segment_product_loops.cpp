// The kernels of math/kernels/segment_products.h, a vector of columns at a time.

#include <algorithm>
#include "math/cpu/tuned_kernels.h"
#include "math/kernels/segment_products.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/segment_product_loops.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include "math/cpu/vector_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::CappedTag<float, 1> kOneFloat;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

/// Calls `work(tag, j)` for whole vectors of columns, and then for the rest one by one.
template <class Work>
HWY_INLINE void forColumns(int64_t cols, const Work& work) {
  int64_t j = 0;
#pragma GCC unroll 2
  for (; j + kLanes <= cols; j += kLanes) work(kFloats, j);
  for (; j < cols; ++j) work(kOneFloat, j);
}

/// The sum over the columns, where `addTerm(tag, j, sum)` adds one vector of them.
template <class AddTerm>
HWY_INLINE float sumColumns(int64_t cols, const AddTerm& addTerm) {
  auto even = hn::Zero(kFloats);
  auto odd = hn::Zero(kFloats);
  auto rest = hn::Zero(kOneFloat);
  int64_t j = 0;
  for (; j + 2 * kLanes <= cols; j += 2 * kLanes) {
    even = addTerm(kFloats, j, even);
    odd = addTerm(kFloats, j + kLanes, odd);
  }
  for (; j < cols; ++j) rest = addTerm(kOneFloat, j, rest);
  return hn::GetLane(hn::SumOfLanes(kFloats, even + odd)) + hn::GetLane(rest);
}

HWY_INLINE void addScaled(float* sums, float factor, const float* values, int64_t cols) {
  forColumns(cols, [&](auto d, int64_t j) HWY_ATTR {
    hn::StoreU(hn::MulAdd(hn::Set(d, factor), hn::LoadU(d, values + j), hn::LoadU(d, sums + j)), d,
               sums + j);
  });
}

HWY_INLINE void run(const WeighSegment& k, int64_t s) {
  if (!k.adds) std::fill_n(k.sums[s], k.rows.cols, 0.F);
  for (int64_t r = k.offsets[s]; r < k.offsets[s + 1]; ++r) {
    addScaled(k.sums[s], *k.weights[r], k.rows[r], k.rows.cols);
  }
}

HWY_INLINE void run(const DotWithinSegment& k, int64_t s) {
  for (int64_t r = k.offsets[s]; r < k.offsets[s + 1]; ++r) {
    const float dot = sumColumns(k.rows.cols, [&](auto d, int64_t j, auto sum) HWY_ATTR {
      return hn::MulAdd(hn::LoadU(d, k.ofSegments[s] + j), hn::LoadU(d, k.rows[r] + j), sum);
    });
    *k.dots[r] = k.adds ? *k.dots[r] + dot : dot;
  }
}

HWY_INLINE void run(const ScaleOverSegment& k, int64_t s) {
  for (int64_t r = k.offsets[s]; r < k.offsets[s + 1]; ++r) {
    if (!k.adds) std::fill_n(k.rows[r], k.rows.cols, 0.F);
    addScaled(k.rows[r], *k.weights[r], k.ofSegments[s], k.rows.cols);
  }
}

HWY_INLINE void run(const ScoreAdditively& k, int64_t s) {
  for (int64_t r = k.offsets[s]; r < k.offsets[s + 1]; ++r) {
    *k.scores[r] = sumColumns(k.keys.cols, [&](auto d, int64_t j, auto sum) HWY_ATTR {
      const auto hidden =
          quickTanh(d, hn::LoadU(d, k.queries[s] + j) + hn::LoadU(d, k.keys[r] + j));
      return hn::MulAdd(hn::LoadU(d, k.weights + j), hidden, sum);
    });
  }
}

HWY_INLINE void run(const ScoreAdditivelyBackward& k, int64_t s) {
  forColumns(k.keys.cols, [&](auto d, int64_t j) HWY_ATTR {
    const auto query = hn::LoadU(d, k.queries[s] + j);
    const auto weight = hn::LoadU(d, k.weights + j);
    auto ofQuery = hn::LoadU(d, k.ofQueries[s] + j);
    auto ofWeight = hn::LoadU(d, k.ofWeights[s] + j);
    for (int64_t r = k.offsets[s]; r < k.offsets[s + 1]; ++r) {
      const auto hidden = quickTanh(d, query + hn::LoadU(d, k.keys[r] + j));
      const auto ofScore = hn::Set(d, *k.ofScores[r]);
      const auto ofSum = ofScore * weight * hn::NegMulAdd(hidden, hidden, hn::Set(d, 1.F));
      hn::StoreU(hn::LoadU(d, k.ofKeys[r] + j) + ofSum, d, k.ofKeys[r] + j);
      ofQuery = ofQuery + ofSum;
      ofWeight = hn::MulAdd(ofScore, hidden, ofWeight);
    }
    hn::StoreU(ofQuery, d, k.ofQueries[s] + j);
    hn::StoreU(ofWeight, d, k.ofWeights[s] + j);
  });
}

/// On a copy of the kernel, which no store can then be thought to change.
template <class Kernel>
void runRange(const Kernel& kernel, int64_t begin, int64_t end) {
  const Kernel own = kernel;
  for (int64_t s = begin; s < end; ++s) run(own, s);
}

void weighRange(const WeighSegment& k, int64_t begin, int64_t end) { runRange(k, begin, end); }
void dotRange(const DotWithinSegment& k, int64_t begin, int64_t end) { runRange(k, begin, end); }
void scaleRange(const ScaleOverSegment& k, int64_t begin, int64_t end) { runRange(k, begin, end); }
void scoreRange(const ScoreAdditively& k, int64_t begin, int64_t end) { runRange(k, begin, end); }
void scoreBackwardRange(const ScoreAdditivelyBackward& k, int64_t begin, int64_t end) {
  runRange(k, begin, end);
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(WeighSegment, weighRange);
PADDLE_TUNE(DotWithinSegment, dotRange);
PADDLE_TUNE(ScaleOverSegment, scaleRange);
PADDLE_TUNE(ScoreAdditively, scoreRange);
PADDLE_TUNE(ScoreAdditivelyBackward, scoreBackwardRange);

}  // namespace
}  // namespace paddle
#endif
