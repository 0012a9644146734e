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
    for (int64_t i = 0; i < layout.size(); ++i) memory[i] = kImpossible;
    for (int64_t state = 3; state < layout.states; state += 2) {
      if (classOf(state) != classOf(state - 2)) rows_[CtcLayout::kSkips][state] = 0;
    }
  }

  /// Returns the logarithm of the sum over all paths.
  PADDLE_HOST_DEVICE double forward() {
    entry(0)[0] = 0;
    for (int64_t block = 0; block < layout_.blocks; ++block) {
      if (block > 0) {
        const double* before = sumsAt(block * layout_.blockLength - 1);
        for (int64_t state = 0; state < layout_.states; ++state)
          entry(block)[state] = before[state];
      }
      computeBlock(block);
    }
    const int64_t last = layout_.states - 1;
    double total = 0;
    PlainLoops::mergeNeighbours(sumsAt(layout_.frames - 1) + last, -1,
                                rows_[CtcLayout::kSkips] + last, 1, &total);
    if (hasNaN_) return NAN;
    return total > kImpossible / 2 ? total : -HUGE_VAL;
  }

  /// After `forward`: adds to each class of each frame the share of the paths that pass it.
  PADDLE_HOST_DEVICE void backward(FloatRows shares) {
    double* ahead = rows_[CtcLayout::kAhead];
    double* sums = rows_[CtcLayout::kScratch];
    ahead[layout_.states - 1] = 0;
    for (int64_t frame = layout_.frames - 1; frame >= 0; --frame) {
      if (frame + 1 < layout_.frames && (frame + 1) % layout_.blockLength == 0) {
        computeBlock(frame / layout_.blockLength);
      }
      Loops::mergeNeighbours(ahead, 1, rows_[CtcLayout::kSkips] + 2, layout_.states, sums);
      addScores(frame, sums, ahead);
      const double* behind = sumsAt(frame);
      for (int64_t state = 0; state < layout_.states; ++state) sums[state] += behind[state];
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
    for (int64_t state = 0; state < layout_.states; ++state) {
      const double score = scores_[frame][classOf(state)] - peak;
      if (!(score < HUGE_VAL)) hasNaN_ = true;
      result[state] = sums[state] + PlainLoops::larger(kImpossible, score);
    }
  }

  PADDLE_HOST_DEVICE void addShares(double* logs, float* shares) const {
    subtractLargest(logs, layout_.states);
    Loops::exponentials(logs, layout_.states);
    double blanks = logs[0];
    double labelled = 0;
    for (int64_t state = 1; state < layout_.states; state += 2) {
      labelled += logs[state];
      blanks += logs[state + 1];
    }
    const double scale = 1 / (blanks + labelled);
    shares[blank_] += float(scale * blanks);
    for (int64_t state = 1; state < layout_.states; state += 2) {
      shares[classOf(state)] += float(scale * logs[state]);
    }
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

  PADDLE_HOST_DEVICE void operator()(int64_t sequence) const { run<PlainLoops>(sequence); }

  template <class Loops>
  PADDLE_HOST_DEVICE void run(int64_t sequence) const {
    const int64_t first = frameOffsets[sequence];
    const int64_t frames = frameOffsets[sequence + 1] - first;
    const int64_t* own = labels + labelOffsets[sequence];
    const int64_t count = labelOffsets[sequence + 1] - labelOffsets[sequence];
    costs[sequence] = 0;
    if (frames == 0 || frames < fewestFrames(own, count)) return;

    CtcLattice<Loops> lattice({frames, count}, {scores[first], scores.stride, scores.cols},
                              peaks != nullptr ? peaks + first : nullptr, own, blank,
                              memory + memoryOffsets[sequence]);
    double cost = -lattice.forward();
    for (int64_t row = first; sums != nullptr && row < first + frames; ++row) {
      cost += ::log(double(sums[row]));
    }
    costs[sequence] = float(cost);
    if (shares.data == nullptr || !std::isfinite(cost)) return;
    lattice.backward({shares[first], shares.stride, shares.cols});
    for (int64_t row = first; row < first + frames; ++row) {
      rates[row] = dividesByFrames ? 1 / float(frames) : 1;
    }
  }

  /// Equal neighbours need a blank between them.
  PADDLE_HOST_DEVICE static int64_t fewestFrames(const int64_t* labels, int64_t count) {
    int64_t frames = count;
    for (int64_t i = 1; i < count; ++i) frames += labels[i] == labels[i - 1] ? 1 : 0;
    return frames;
  }
};

}  // namespace paddle
