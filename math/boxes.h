#pragma once

// The geometry of a single-shot detector, on the host.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace paddle {

struct Box {
  float left, top, right, bottom;

  static Box at(const float* corners) { return {corners[0], corners[1], corners[2], corners[3]}; }

  float width() const { return right - left; }
  float height() const { return bottom - top; }
  /// The corners, cut to the image, which reaches from 0 to 1.
  std::array<float, 4> clipped() const {
    const auto cut = [](float place) { return std::clamp(place, 0.F, 1.F); };
    return {cut(left), cut(top), cut(right), cut(bottom)};
  }
};

/// Intersection over union; 0 for boxes that are apart or inside out.
inline float overlapOf(const Box& a, const Box& b) {
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  if (!(width > 0 && height > 0)) return 0;
  return width * height / (a.width() * a.height() + b.width() * b.height() - width * height);
}

/// A default box. A network predicts four offsets from it, in units of its variances.
struct PriorBox {
  Box box;
  std::array<float, 4> variances;

  Box decode(const float* offsets) const;
  std::array<float, 4> encode(const Box& other) const;
};

struct PriorMatch {
  static constexpr int64_t kNone = -1;

  int64_t truth = kNone;
  float bestOverlap = 0;  ///< with any truth
};

/// A match for each prior. First each truth gets a prior of its own, the pair that overlaps most
/// going first; then any other prior gets its best truth, if they overlap by `threshold`.
std::vector<PriorMatch> matchPriors(std::span<const PriorBox> priors, std::span<const Box> truths,
                                    float threshold);

/// Non-maximum suppression of boxes that come best first: the positions of those that overlap no
/// kept one by more than `threshold`.
std::vector<int64_t> suppressOverlaps(std::span<const Box> boxes, float threshold);

struct ScoredIndex {
  float score;  ///< never NaN
  int64_t index;
};

/// Leaves at most `count`: the highest scores first, and of equal ones the lowest index.
void keepBestScores(std::vector<ScoredIndex>& items, int64_t count);

}  // namespace paddle
