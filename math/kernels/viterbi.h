#pragma once

#include "math/kernels/crf.h"

namespace paddle {

/// Finds the best tags of one sequence. It keeps scores and no back pointers: the way back needs
/// only one choice for each row, which it makes again.
struct Viterbi {
  const int64_t* offsets;
  FloatRows scores, weights;
  RowsOf<double> best;  ///< room for the score of the best path to each tag of each row
  int64_t* tags;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t sequence) const {
    run<LoopsOf<Team>>(sequence);
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void run(int64_t sequence) const {
    const int64_t first = offsets[sequence];
    const int64_t last = offsets[sequence + 1] - 1;
    if (last < first) return;
    const FloatRows transitions{weights[kFirstTransitionRow], weights.stride, weights.cols};
    Loops::forEach(scores.cols, [&](int64_t tag) { best[first][tag] = weights[kStartRow][tag]; });
    for (int64_t row = first; row <= last; ++row) {
      if (row > first) Loops::maxSums(best[row - 1], transitions, best[row]);
      Loops::forEach(scores.cols, [&](int64_t tag) { best[row][tag] += scores[row][tag]; });
      subtractLargest<Loops>(best[row], scores.cols);
    }
    onceIn<Loops>([&] {
      tags[last] = choose(best[last], weights[kEndRow], 1);
      for (int64_t row = last; row > first; --row) {
        tags[row - 1] = choose(best[row - 1], transitions[0] + tags[row], transitions.stride);
      }
    });
  }

  /// The first i with the largest paths[i] + ways[i * stride].
  PADDLE_HOST_DEVICE int64_t choose(const double* paths, const float* ways, int64_t stride) const {
    int64_t choice = 0;
    double most = -HUGE_VAL;
    for (int64_t i = 0; i < scores.cols; ++i) {
      const double score = paths[i] + ways[i * stride];
      if (score > most) {
        most = score;
        choice = i;
      }
    }
    return choice;
  }
};

struct MarkDifferences {
  const int64_t* left;
  const int64_t* right;
  float* marks;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const { marks[i] = left[i] == right[i] ? 0 : 1; }
};

}  // namespace paddle
