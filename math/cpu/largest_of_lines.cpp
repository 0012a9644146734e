// AverageLargest with a line in each lane of a vector. Every value is passed down a sorted list of
// the best so far, which takes no branch that depends on the data.

#include <algorithm>

#include "math/cpu/tuned_kernels.h"
#include "math/kernels/matching.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/largest_of_lines.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr int64_t kMostRanks = 32;    // past this the plain kernel's heap is faster
constexpr int64_t kWidest = 1 << 24;  // floats can count this far

struct Ranking {
  HWY_ALIGN float values[kMostRanks][kLanes];
  HWY_ALIGN float columns[kMostRanks][kLanes];
};

/// Ranks `count` lines that follow each other. False if one has a value that is not finite.
HWY_INLINE bool rankLines(const float* lines, int64_t count, int64_t width, int64_t ranks,
                          Ranking& best) {
  const auto zero = hn::Zero(kFloats);
  const auto starts = hn::Mul(hn::Min(hn::Iota(kInts, 0), hn::Set(kInts, int32_t(count - 1))),
                              hn::Set(kInts, int32_t(width)));
  for (int64_t rank = 0; rank < ranks; ++rank) {
    hn::Store(hn::Set(kFloats, -INFINITY), kFloats, best.values[rank]);
    hn::Store(zero, kFloats, best.columns[rank]);
  }
  auto zeroIfFinite = zero;
  for (int64_t x = 0; x < width; ++x) {
    const auto value = hn::GatherIndex(kFloats, lines + x, starts);
    zeroIfFinite = hn::MulAdd(value, zero, zeroIfFinite);
    auto carried = value;
    auto carriedColumn = hn::Set(kFloats, float(x));
    for (int64_t rank = 0; rank < ranks; ++rank) {
      const auto held = hn::Load(kFloats, best.values[rank]);
      const auto heldColumn = hn::Load(kFloats, best.columns[rank]);
      const auto yields = value > held;
      hn::Store(hn::Max(carried, held), kFloats, best.values[rank]);
      hn::Store(hn::IfThenElse(yields, carriedColumn, heldColumn), kFloats, best.columns[rank]);
      carried = hn::Min(carried, held);
      carriedColumn = hn::IfThenElse(yields, heldColumn, carriedColumn);
    }
  }
  return hn::AllTrue(kFloats, zeroIfFinite == zero);
}

/// Does `count` lines of one image, unless they are for the plain kernel.
HWY_INLINE bool averageLines(const AverageLargest& k, const ImagePlace& image, int64_t first,
                             int64_t count) {
  const RankedLines& lines = k.lines;
  const int64_t ranks = RankedLines::filled(image, lines.winners.cols);
  Ranking best;
  if (ranks == 0 || ranks > kMostRanks || image.width > kWidest ||
      !rankLines(k.input + lines.firstValue(image, first), count, image.width, ranks, best)) {
    return false;
  }
  for (int64_t rank = 1; rank < ranks; ++rank) {
    hn::Store(hn::Load(kFloats, best.values[rank]) + hn::Load(kFloats, best.values[rank - 1]),
              kFloats, best.values[rank]);
  }
  for (int64_t lane = 0; lane < count; ++lane) {
    int64_t* winners = lines.winners[first + lane];
    for (int64_t rank = 0; rank < ranks; ++rank) winners[rank] = int64_t(best.columns[rank][lane]);
    float* mean = k.means + lines.firstMean(image, first + lane);
    for (int64_t m = 0; m < lines.kCount; ++m) {
      mean[m] = best.values[RankedLines::filled(image, lines.ks[m]) - 1][lane] / float(lines.ks[m]);
    }
  }
  return true;
}

void averageRange(const AverageLargest& given, int64_t begin, int64_t end) {
  const AverageLargest k = given;  // which no store can be thought to change
  while (begin < end) {
    const ImagePlace image = k.lines.imageOf(begin);
    const int64_t imageEnd = k.lines.firstLine(image) + image.height * k.lines.images.channels;
    const int64_t count = std::min({kLanes, imageEnd - begin, end - begin});
    if (!averageLines(k, image, begin, count)) {
      for (int64_t line = begin; line < begin + count; ++line) k(line);
    }
    begin += count;
  }
}

}  // namespace
}  // namespace paddle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle {
namespace {

PADDLE_TUNE(AverageLargest, averageRange);

}  // namespace
}  // namespace paddle
#endif
