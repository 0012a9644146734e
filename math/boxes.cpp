#include "math/boxes.h"

#include <cmath>

namespace paddle {
namespace {

/// An overlap up to this is none.
constexpr float kLeastOverlap = 1e-6F;

float middleX(const Box& box) { return (box.left + box.right) / 2; }
float middleY(const Box& box) { return (box.top + box.bottom) / 2; }

bool isBetter(const ScoredIndex& a, const ScoredIndex& b) {
  return a.score > b.score || (a.score == b.score && a.index < b.index);
}

constexpr ScoredIndex kNoPrior = {kLeastOverlap, PriorMatch::kNone};

ScoredIndex bestFreePrior(std::span<const PriorBox> priors, const std::vector<bool>& isTaken,
                          const Box& truth) {
  ScoredIndex best = kNoPrior;
  for (int64_t prior = 0; prior < std::ssize(priors); ++prior) {
    const float overlap = overlapOf(priors[prior].box, truth);
    if (overlap > best.score && !isTaken[prior]) best = {overlap, prior};
  }
  return best;
}

/// `wishes` has the best prior of each truth. A truth looks again only if its turn comes and that
/// prior is taken.
void forceMatches(std::span<const PriorBox> priors, std::span<const Box> truths,
                  std::vector<ScoredIndex> wishes, std::vector<PriorMatch>& matches) {
  std::vector<bool> isTaken(priors.size());
  while (!wishes.empty()) {
    const auto best = std::ranges::min_element(wishes, isBetter);
    const int64_t truth = best - wishes.begin();
    if (best->index == PriorMatch::kNone) return;
    if (isTaken[best->index]) {
      *best = bestFreePrior(priors, isTaken, truths[truth]);
    } else {
      isTaken[best->index] = true;
      matches[best->index].truth = truth;
      *best = kNoPrior;
    }
  }
}

}  // namespace

Box PriorBox::decode(const float* offsets) const {
  const float x = middleX(box) + variances[0] * offsets[0] * box.width();
  const float y = middleY(box) + variances[1] * offsets[1] * box.height();
  const float width = box.width() * std::exp(variances[2] * offsets[2]);
  const float height = box.height() * std::exp(variances[3] * offsets[3]);
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

std::array<float, 4> PriorBox::encode(const Box& other) const {
  return {(middleX(other) - middleX(box)) / box.width() / variances[0],
          (middleY(other) - middleY(box)) / box.height() / variances[1],
          std::log(std::abs(other.width() / box.width())) / variances[2],
          std::log(std::abs(other.height() / box.height())) / variances[3]};
}

std::vector<PriorMatch> matchPriors(std::span<const PriorBox> priors, std::span<const Box> truths,
                                    float threshold) {
  std::vector<PriorMatch> matches(priors.size());
  std::vector<ScoredIndex> wishes(truths.size(), kNoPrior);
  for (int64_t prior = 0; prior < std::ssize(priors); ++prior) {
    for (int64_t truth = 0; truth < std::ssize(truths); ++truth) {
      const float overlap = overlapOf(priors[prior].box, truths[truth]);
      if (overlap > wishes[truth].score) wishes[truth] = {overlap, prior};
      if (overlap > std::max(kLeastOverlap, matches[prior].bestOverlap)) {
        matches[prior] = {overlap >= threshold ? truth : PriorMatch::kNone, overlap};
      }
    }
  }
  forceMatches(priors, truths, std::move(wishes), matches);
  return matches;
}

std::vector<int64_t> suppressOverlaps(std::span<const Box> boxes, float threshold) {
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < std::ssize(boxes); ++i) {
    const auto hides = [&](int64_t other) { return overlapOf(boxes[other], boxes[i]) > threshold; };
    if (std::ranges::none_of(kept, hides)) kept.push_back(i);
  }
  return kept;
}

void keepBestScores(std::vector<ScoredIndex>& items, int64_t count) {
  const auto comesFirst = [](const auto& a, const auto& b) { return isBetter(a, b); };
  if (count < std::ssize(items)) {
    std::ranges::nth_element(items, items.begin() + count, comesFirst);
    items.resize(count);
  }
  std::ranges::sort(items, comesFirst);
}

}  // namespace paddle
