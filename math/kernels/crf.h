#pragma once

// The kernels of a CRF's cost and gradient.
//
// A step of the forward recursion is a vector-matrix product of exponentials, scaled so that the
// largest mass of a row and the largest factor into each tag are 1. Terms below the range of a
// float are lost, which matters only to a tag whose whole inflow is faint. That one sum is then
// made again from logarithms, which are kept as doubles.

#include <cfloat>

#include "math/kernels/path_loops.h"

namespace paddle {

/// The rows of a CRF's parameter.
enum CrfRow { kStartRow, kEndRow, kFirstTransitionRow };

/// Prepares the transitions into one tag.
struct ScaleTransitions {
  FloatRows transitions;
  float* peaks;
  FloatRows factors, factorsByTarget;

  PADDLE_HOST_DEVICE void operator()(int64_t to) const {
    float peak = -FLT_MAX;
    for (int64_t from = 0; from < transitions.cols; ++from) {
      if (transitions[from][to] > peak) peak = transitions[from][to];
    }
    peaks[to] = peak;
    for (int64_t from = 0; from < transitions.cols; ++from) {
      factors[from][to] = factorsByTarget[to][from] = std::exp(transitions[from][to] - peak);
    }
  }
};

/// The sum over i of exp(logs[i] + weights[i * stride]), for numbers of any size.
class ExactSum {
 public:
  PADDLE_HOST_DEVICE ExactSum(const double* logs, const float* weights, int64_t stride,
                              int64_t count)
      : logs_(logs), weights_(weights), stride_(stride) {
    for (int64_t i = 0; i < count; ++i) peak_ = PlainLoops::larger(peak_, exponent(i));
    for (int64_t i = 0; i < count; ++i) sum_ += term(i);
  }

  PADDLE_HOST_DEVICE double logarithm() const { return peak_ + ::log(sum_); }
  PADDLE_HOST_DEVICE double share(int64_t i) const { return term(i) / sum_; }

 private:
  PADDLE_HOST_DEVICE double exponent(int64_t i) const { return logs_[i] + weights_[i * stride_]; }
  PADDLE_HOST_DEVICE double term(int64_t i) const { return ::exp(exponent(i) - peak_); }

  const double* logs_;
  const float* weights_;
  int64_t stride_;
  double peak_ = -DBL_MAX;
  double sum_ = 0;
};

/// A CrfTrellis as kernels see it.
struct TrellisView {
  const int64_t* offsets;
  const int64_t* tags;
  FloatRows scores, weights, sequenceWeights;
  const float* peaks;
  FloatRows factors, factorsByTarget;
  RowsOf<double> logMasses;
  FloatRows masses, inflows;

  /// Far enough above 1e-38 that the lost terms are below rounding, and that sums of reciprocals
  /// stay finite.
  static constexpr float kFaint = 1e-24F;

  PADDLE_HOST_DEVICE int64_t tagCount() const { return scores.cols; }
  PADDLE_HOST_DEVICE float weightOf(int64_t sequence) const {
    return sequenceWeights.data != nullptr ? *sequenceWeights[sequence] : 1;
  }
  PADDLE_HOST_DEVICE bool isFaint(int64_t row, int64_t tag) const {
    return !(inflows[row][tag] >= kFaint);
  }
  PADDLE_HOST_DEVICE ExactSum exactInflow(int64_t row, int64_t tag) const {
    return {logMasses[row - 1], weights[kFirstTransitionRow] + tag, weights.stride, tagCount()};
  }
  PADDLE_HOST_DEVICE ExactSum exactEnding(int64_t lastRow) const {
    return {logMasses[lastRow], weights[kEndRow], 1, tagCount()};
  }
};

/// Fills one sequence's rows of the trellis, and its cost.
struct CrfForward : TrellisView {
  float* costs;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t sequence) const {
    run<LoopsOf<Team>>(sequence);
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void run(int64_t sequence) const {
    const int64_t first = offsets[sequence];
    const int64_t last = offsets[sequence + 1] - 1;
    if (last < first) return onceIn<Loops>([&] { costs[sequence] = 0; });
    Loops::forEach(tagCount(), [&](int64_t tag) {
      logMasses[first][tag] = double(weights[kStartRow][tag]) + scores[first][tag];
    });
    // The true path is taken off step by step, since the two totals can dwarf their difference.
    double cost = 0;
    for (int64_t row = first; row <= last; ++row) {
      if (row > first) advance<Loops>(row);
      const float* way =
          row == first ? weights[kStartRow] : weights[kFirstTransitionRow + tags[row - 1]];
      cost += rescale<Loops>(row) - (double(way[tags[row]]) + scores[row][tags[row]]);
    }
    onceIn<Loops>([&] {
      const double ending = exactEnding(last).logarithm() - weights[kEndRow][tags[last]];
      costs[sequence] = float(weightOf(sequence) * PlainLoops::larger(cost + ending, 0));
    });
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void advance(int64_t row) const {
    float* logs = masses[row];  // free until `rescale`
    Loops::sumProducts(masses[row - 1], factors, inflows[row]);
    Loops::logarithms(inflows[row], tagCount(), logs);
    Loops::forEach(tagCount(), [&](int64_t tag) {
      const double inflow =
          isFaint(row, tag) ? exactInflow(row, tag).logarithm() : double(peaks[tag]) + logs[tag];
      logMasses[row][tag] = inflow + scores[row][tag];
    });
  }

  /// Returns the logarithm of what the row was divided by.
  template <class Loops>
  PADDLE_HOST_DEVICE double rescale(int64_t row) const {
    const double peak = subtractLargest<Loops>(logMasses[row], tagCount());
    Loops::forEach(tagCount(), [&](int64_t tag) { masses[row][tag] = float(logMasses[row][tag]); });
    Loops::exponentials(masses[row], tagCount());
    return peak;
  }
};

/// Finds the probability of each tag at each row of one sequence, from its end. A tag hands its
/// probability back to the row before in the proportions in which its inflow came.
struct CrfBackward : TrellisView {
  FloatRows marginals;
  /// weight * marginal / inflow; 0 for a faint inflow, and in a sequence's first row.
  FloatRows ratios;
  FloatRows scoreGradient;  ///< may be null
  bool adds;
  float scale;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t sequence) const {
    run<LoopsOf<Team>>(sequence);
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void run(int64_t sequence) const {
    const int64_t first = offsets[sequence];
    const int64_t last = offsets[sequence + 1] - 1;
    if (last < first) return;
    const float weight = weightOf(sequence);
    const ExactSum ending = exactEnding(last);
    Loops::forEach(tagCount(), [&](int64_t tag) {
      marginals[last][tag] = float(ending.share(tag));
      ratios[first][tag] = 0;
    });
    for (int64_t row = last; row > first; --row) handBack<Loops>(row, weight);
    if (scoreGradient.data == nullptr) return;
    for (int64_t row = first; row <= last; ++row) writeGradient<Loops>(row, scale * weight);
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void handBack(int64_t row, float weight) const {
    float* before = marginals[row - 1];
    const int faint = sumIn<Loops>(tagCount(), [&](int64_t tag) {
      const bool isLost = isFaint(row, tag);
      ratios[row][tag] = isLost ? 0 : marginals[row][tag] / inflows[row][tag];
      return int{isLost};
    });
    Loops::sumProducts(ratios[row], factorsByTarget, before);
    float total =
        sumIn<Loops>(tagCount(), [&](int64_t tag) { return before[tag] *= masses[row - 1][tag]; });
    if (faint > 0) total += handBackFaint<Loops>(row);
    const float correction = 1 / total;  // or rounding would add up along the sequence
    Loops::forEach(tagCount(), [&](int64_t tag) {
      before[tag] *= correction;
      ratios[row][tag] *= weight;
    });
  }

  /// Returns how much it handed back.
  template <class Loops>
  PADDLE_HOST_DEVICE float handBackFaint(int64_t row) const {
    float total = 0;
    for (int64_t to = 0; to < tagCount(); ++to) {
      if (!isFaint(row, to) || marginals[row][to] == 0) continue;
      const ExactSum inflow = exactInflow(row, to);
      Loops::forEach(tagCount(), [&](int64_t from) {
        marginals[row - 1][from] += float(marginals[row][to] * inflow.share(from));
      });
      total += marginals[row][to];
    }
    return total;
  }

  template <class Loops>
  PADDLE_HOST_DEVICE void writeGradient(int64_t row, float factor) const {
    float* gradient = scoreGradient[row];
    Loops::forEach(tagCount(), [&](int64_t tag) {
      gradient[tag] = (adds ? gradient[tag] : 0) + factor * marginals[row][tag];
    });
    onceIn<Loops>([&] { gradient[tags[row]] -= factor; });
  }
};

/// Writes the gradient of one column of the parameter: expected counts less true ones. A call has
/// its column to itself, so the bits do not depend on the threads.
struct CrfWeightGradient : TrellisView {
  int64_t sequences;
  FloatRows marginals;
  FloatRows pairs;        ///< masses by the next rows' ratios: with `factors`, most of the counts
  RowsOf<double> counts;  ///< room for the rest; a row for each call
  FloatRows gradient;
  bool adds;
  float scale;

  PADDLE_HOST_DEVICE void operator()(int64_t tag) const {
    double* own = counts[tag];
    own[kStartRow] = own[kEndRow] = 0;
    for (int64_t from = 0; from < tagCount(); ++from) {
      own[kFirstTransitionRow + from] = double(pairs[from][tag]) * factorsByTarget[tag][from];
    }
    for (int64_t sequence = 0; sequence < sequences; ++sequence) count(sequence, tag, own);
    for (int64_t i = 0; i < counts.cols; ++i) {
      gradient[i][tag] = (adds ? gradient[i][tag] : 0) + float(scale * own[i]);
    }
  }

  PADDLE_HOST_DEVICE void count(int64_t sequence, int64_t tag, double* own) const {
    const int64_t first = offsets[sequence];
    const int64_t last = offsets[sequence + 1] - 1;
    if (last < first) return;
    const double weight = weightOf(sequence);
    own[kStartRow] += weight * (marginals[first][tag] - float(tags[first] == tag));
    own[kEndRow] += weight * (marginals[last][tag] - float(tags[last] == tag));
    double* arrivals = own + kFirstTransitionRow;
    for (int64_t row = first + 1; row <= last; ++row) {
      if (tags[row] == tag) arrivals[tags[row - 1]] -= weight;
      if (!isFaint(row, tag) || marginals[row][tag] == 0) continue;
      const ExactSum inflow = exactInflow(row, tag);
      for (int64_t from = 0; from < tagCount(); ++from) {
        arrivals[from] += weight * marginals[row][tag] * inflow.share(from);
      }
    }
  }

  /// A team has a sum for each row of the parameter, over the sequences.
  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t tag) const {
    Team::sumEach(
        counts.cols, sequences,
        [&](int64_t i, int64_t sequence) { return countAt(sequence, tag, i); },
        [&](int64_t i, double sum) {
          const int64_t from = i - kFirstTransitionRow;
          if (from >= 0) sum += double(pairs[from][tag]) * factorsByTarget[tag][from];
          gradient[i][tag] = (adds ? gradient[i][tag] : 0) + float(scale * sum);
        });
  }

  /// What `count` adds to own[i].
  PADDLE_HOST_DEVICE double countAt(int64_t sequence, int64_t tag, int64_t i) const {
    const int64_t first = offsets[sequence];
    const int64_t last = offsets[sequence + 1] - 1;
    if (last < first) return 0;
    const double weight = weightOf(sequence);
    if (i < kFirstTransitionRow) {
      const int64_t row = i == kStartRow ? first : last;
      return weight * (marginals[row][tag] - float(tags[row] == tag));
    }
    const int64_t from = i - kFirstTransitionRow;
    double arrivals = 0;
    for (int64_t row = first + 1; row <= last; ++row) {
      if (tags[row] == tag && tags[row - 1] == from) arrivals -= 1;
      if (!isFaint(row, tag) || marginals[row][tag] == 0) continue;
      arrivals += marginals[row][tag] * exactInflow(row, tag).share(from);
    }
    return weight * arrivals;
  }
};

}  // namespace paddle
