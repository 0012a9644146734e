#pragma once

// The kernel of math/ctc.h. A sequence of L labels has 2 L + 1 states: the labels, with a blank
// before, between and after them. All sums are kept as logarithms, in doubles.

#include "math/kernels/path_loops.h"

namespace paddle {

/// How one sequence uses its working memory, which is rows with a number for each state.
///
/// The way back needs every frame's forward sums, which for a long sequence would be too many. So
/// the frames go in blocks, and only the row before each block is kept, to compute it again from.
struct CtcLayout {
  enum Row { kSkips, kAhead, kScratch, kFirstEntry };
  /// The states beyond either end of a row that a step reads.
  static constexpr int64_t kMargin = 2;
  /// Up to so many numbers, a sequence is one block and nothing is computed twice.
  static constexpr int64_t kSmallBlock = 1 << 16;

  int64_t frames, states, blockLength, blocks;

  PADDLE_HOST_DEVICE CtcLayout(int64_t frames, int64_t labels)
      : frames(frames), states(2 * labels + 1), blockLength(kSmallBlock / states) {
    if (const auto root = int64_t(::sqrt(double(frames))); blockLength < root) blockLength = root;
    if (blockLength > frames) blockLength = frames;
    blocks = frames == 0 ? 0 : (frames + blockLength - 1) / blockLength;
  }

  PADDLE_HOST_DEVICE int64_t width() const { return states + 2 * kMargin; }
  PADDLE_HOST_DEVICE int64_t size() const { return (kFirstEntry + blocks + blockLength) * width(); }
};

/// The recursions over one sequence, which has at least one frame.
template <class Loops>
class CtcLattice {
 public:
  /// `peaks`, if not null, are subtracted from the frames' scores.
  PADDLE_HOST_DEVICE CtcLattice(CtcLayout layout, FloatRows scores, const float* peaks,
                                const int64_t* labels, int64_t blank, double* memory)
      : layout_(layout),
        scores_(scores),
        peaks_(peaks),
        labels_(labels),
        blank_(blank),
        rows_{memory + CtcLayout::kMargin, layout.width(), layout.states} {
    Loops::forEach(layout.size(), [&](int64_t i) { memory[i] = kImpossible; });
    Loops::forEach(layout.states / 2 - 1, [&](int64_t i) {
      if (labels[i + 1] != labels[i]) rows_[CtcLayout::kSkips][2 * i + 3] = 0;
    });
  }

  /// Returns the logarithm of the sum over all paths.
  PADDLE_HOST_DEVICE double forward() {
    onceIn<Loops>([&] { entry(0)[0] = 0; });
    for (int64_t block = 0; block < layout_.blocks; ++block) {
      if (block > 0) {
        const double* before = sumsAt(block * layout_.blockLength - 1);
        Loops::forEach(layout_.states, [&](int64_t state) { entry(block)[state] = before[state]; });
      }
      computeBlock(block);
    }
    const int64_t last = layout_.states - 1;
    const double total =
        PlainLoops::merged(sumsAt(layout_.frames - 1) + last, -1, rows_[CtcLayout::kSkips][last]);
    if (hasNaN_) return NAN;
    return total > kImpossible / 2 ? total : -HUGE_VAL;
  }

  /// After `forward`: adds to each class of each frame the share of the paths that pass it.
  PADDLE_HOST_DEVICE void backward(FloatRows shares) {
    double* ahead = rows_[CtcLayout::kAhead];
    double* sums = rows_[CtcLayout::kScratch];
    onceIn<Loops>([&] { ahead[layout_.states - 1] = 0; });
    for (int64_t frame = layout_.frames - 1; frame >= 0; --frame) {
      if (frame + 1 < layout_.frames && (frame + 1) % layout_.blockLength == 0) {
        computeBlock(frame / layout_.blockLength);
      }
      Loops::mergeNeighbours(ahead, 1, rows_[CtcLayout::kSkips] + 2, layout_.states, sums);
      addScores(frame, sums, ahead);
      const double* behind = sumsAt(frame);
      Loops::forEach(layout_.states, [&](int64_t state) { sums[state] += behind[state]; });
      addShares(sums, shares[frame]);
    }
  }

 private:
  /// Stands for the logarithm of 0, and unlike that can be subtracted from itself. No sum of floats
  /// comes near it.
  static constexpr double kImpossible = -1e200;

  PADDLE_HOST_DEVICE int64_t classOf(int64_t state) const {
    return state % 2 == 0 ? blank_ : labels_[state / 2];
  }
  PADDLE_HOST_DEVICE double* entry(int64_t block) const {
    return rows_[CtcLayout::kFirstEntry + block];
  }
  /// The forward sums of a frame of the block that was computed last.
  PADDLE_HOST_DEVICE double* sumsAt(int64_t frame) const {
    return entry(layout_.blocks + frame % layout_.blockLength);
  }

  PADDLE_HOST_DEVICE void computeBlock(int64_t block) {
    const double* before = entry(block);
    const int64_t first = block * layout_.blockLength;
    for (int64_t frame = first; frame < first + layout_.blockLength && frame < layout_.frames;
         ++frame) {
      double* sums = sumsAt(frame);
      Loops::mergeNeighbours(before, -1, rows_[CtcLayout::kSkips], layout_.states, sums);
      addScores(frame, sums, sums);
      before = sums;
    }
  }

  PADDLE_HOST_DEVICE void addScores(int64_t frame, const double* sums, double* result) {
    const double peak = peaks_ != nullptr ? peaks_[frame] : 0;
    const int bad = sumIn<Loops>(layout_.states, [&](int64_t state) {
      const double score = scores_[frame][classOf(state)] - peak;
      result[state] = sums[state] + PlainLoops::larger(kImpossible, score);
      return score < HUGE_VAL ? 0 : 1;
    });
    if (bad > 0) hasNaN_ = true;
  }

  PADDLE_HOST_DEVICE void addShares(double* logs, float* shares) const {
    subtractLargest<Loops>(logs, layout_.states);
    Loops::exponentials(logs, layout_.states);
    const int64_t count = layout_.states / 2;
    const double blanks = sumIn<Loops>(count + 1, [&](int64_t i) { return logs[2 * i]; });
    const double labelled = sumIn<Loops>(count, [&](int64_t i) { return logs[2 * i + 1]; });
    const double scale = 1 / (blanks + labelled);
    onceIn<Loops>([&] { shares[blank_] += float(scale * blanks); });
    Loops::forEach(count, [&](int64_t i) {
      if constexpr (Loops::kIsAlone) {
        shares[labels_[i]] += float(scale * logs[2 * i + 1]);
      } else {
        // Labels of one class would collide, so the first of them adds for all.
        double sum = 0;
        for (int64_t other = 0; other < count; ++other) {
          if (labels_[other] != labels_[i]) continue;
          if (other < i) return;
          sum += logs[2 * other + 1];
        }
        shares[labels_[i]] += float(scale * sum);
      }
    });
  }

  CtcLayout layout_;
  FloatRows scores_;
  const float* peaks_;
  const int64_t* labels_;
  int64_t blank_;
  RowsOf<double> rows_;
  bool hasNaN_ = false;
};

/// One call does all for one sequence.
struct AlignLabels {
  const int64_t* frameOffsets;
  const int64_t* labelOffsets;
  const int64_t* memoryOffsets;
  FloatRows scores;
  const float* peaks;  ///< these two are null if the scores are already log probabilities
  const float* sums;
  const int64_t* labels;
  int64_t blank;
  bool dividesByFrames;
  double* memory;
  float* costs;
  FloatRows shares;  ///< zeros; null if no gradient is wanted
  float* rates;      ///< zeros

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t sequence) const {
    run<LoopsOf<Team>>(sequence);
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void run(int64_t sequence) const {
    const int64_t first = frameOffsets[sequence];
    const int64_t frames = frameOffsets[sequence + 1] - first;
    const int64_t* own = labels + labelOffsets[sequence];
    const int64_t count = labelOffsets[sequence + 1] - labelOffsets[sequence];
    onceIn<Loops>([&] { costs[sequence] = 0; });
    if (frames == 0 || frames < fewestFrames(own, count)) return;

    CtcLattice<Loops> lattice({frames, count}, {scores[first], scores.stride, scores.cols},
                              peaks != nullptr ? peaks + first : nullptr, own, blank,
                              memory + memoryOffsets[sequence]);
    double cost = -lattice.forward();
    if (sums != nullptr) {
      cost += sumIn<Loops>(frames, [&](int64_t i) { return ::log(double(sums[first + i])); });
    }
    onceIn<Loops>([&] { costs[sequence] = float(cost); });
    if (shares.data == nullptr || !std::isfinite(cost)) return;
    lattice.backward({shares[first], shares.stride, shares.cols});
    Loops::forEach(frames,
                   [&](int64_t i) { rates[first + i] = dividesByFrames ? 1 / float(frames) : 1; });
  }

  /// Equal neighbours need a blank between them.
  PADDLE_HOST_DEVICE static int64_t fewestFrames(const int64_t* labels, int64_t count) {
    int64_t frames = count;
    for (int64_t i = 1; i < count; ++i) frames += labels[i] == labels[i - 1] ? 1 : 0;
    return frames;
  }
};

}  // namespace paddle
