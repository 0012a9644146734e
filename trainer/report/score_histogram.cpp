#include "trainer/report/score_histogram.h"

#include <algorithm>
#include <bit>

namespace paddle {
namespace {

// A float's leading bits are nearly its logarithm. These give 64 bins to each halving of the
// distance from 0 or from 1.
constexpr int kDroppedBits = 17;
constexpr int leadingBits(float value) { return std::bit_cast<int>(value) >> kDroppedBits; }
constexpr int kFirst = leadingBits(0x1p-24F);
constexpr int kHalf = leadingBits(0.5F) - kFirst;

int binOf(float probability) {
  const int distance = leadingBits(std::min(probability, 1 - probability));
  const int fromEnd = std::clamp(distance - kFirst, 0, kHalf - 1);
  return probability < 0.5F ? fromEnd : 2 * kHalf - 1 - fromEnd;
}

float lowestOf(int bin) {
  const auto edge = [](int index) {
    return std::bit_cast<float>((index + kFirst) << kDroppedBits);
  };
  if (bin == 0) return 0;
  return bin < kHalf ? edge(bin) : 1 - edge(2 * kHalf - bin);
}

void merge(ScoreBin& upper, const ScoreBin& lower) {
  upper = {lower.lowest, upper.negatives + lower.negatives, upper.positives + lower.positives,
           upper.scoreSum + lower.scoreSum};
}

/// A plot needs a point for each hundredth of either class, and for each twentieth of the scale.
bool isComplete(const ScoreBin& group, const ScoreBin& next, const ScoreBin& total) {
  return 100 * group.negatives > total.negatives || 100 * group.positives > total.positives ||
         static_cast<int>(20 * group.lowest) != static_cast<int>(20 * next.lowest);
}

}  // namespace

ScoreHistogram::ScoreHistogram() : bins_(2 * kHalf) {
  for (int bin = 0; bin < 2 * kHalf; ++bin) bins_[bin].lowest = lowestOf(bin);
}

void ScoreHistogram::add(float probability, bool isPositive) {
  ScoreBin& bin = bins_[binOf(probability)];
  ++(isPositive ? bin.positives : bin.negatives);
  bin.scoreSum += probability;
}

void ScoreHistogram::list(std::vector<double>& totals) const {
  for (size_t index = 0; index < bins_.size(); ++index) {
    const auto& [lowest, negatives, positives, scoreSum] = bins_[index];
    if (negatives + positives == 0) continue;
    totals.insert(totals.end(), {double(index), double(negatives), double(positives), scoreSum});
  }
}

void ScoreHistogram::addListed(std::span<const double> listed) {
  for (; listed.size() >= 4; listed = listed.subspan(4)) {
    ScoreBin& bin = bins_.at(static_cast<size_t>(listed[0]));
    merge(bin, {bin.lowest, int64_t(listed[1]), int64_t(listed[2]), listed[3]});
  }
}

Curve ScoreHistogram::curve(std::string name) const {
  ScoreBin total;
  for (const ScoreBin& bin : bins_) merge(total, bin);

  Curve curve{std::move(name)};
  ScoreBin above;
  for (size_t index = bins_.size(); index-- > 0;) {
    const ScoreBin& bin = bins_[index];
    if (bin.negatives + bin.positives == 0) continue;
    const auto positives = static_cast<double>(bin.positives);
    curve.area += bin.negatives * (above.positives + positives / 2);
    merge(above, bin);
    curve.averagePrecision += positives * above.positives / (above.positives + above.negatives);
    if (curve.bins.empty() || isComplete(curve.bins.back(), bin, total)) curve.bins.emplace_back();
    merge(curve.bins.back(), bin);
  }
  curve.area /= static_cast<double>(total.positives) * total.negatives;
  curve.averagePrecision /= total.positives;
  return curve;
}

}  // namespace paddle
