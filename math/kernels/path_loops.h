#pragma once

// The inner loops of the kernels that sum or search over paths: CRF, Viterbi and CTC. Each kernel
// is written once, over a set of loops, and keeps to the rules of a `TeamKernel`;
// math/cpu/path_loops.cpp has the vectorised set.

#include <cmath>

#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"

namespace paddle {

template <class Team>
struct LoopsOf : Team {
  /// result[j] is the sum over i of row[i] * square[i][j].
  PADDLE_HOST_DEVICE static void sumProducts(const float* row, FloatRows square, float* result) {
    Team::forEach(square.cols, [&](int64_t j) {
      float sum = 0;
      for (int64_t i = 0; i < square.cols; ++i) sum += row[i] * square[i][j];
      result[j] = sum;
    });
  }

  /// result[j] is the largest over i of row[i] + square[i][j].
  PADDLE_HOST_DEVICE static void maxSums(const double* row, FloatRows square, double* result) {
    Team::forEach(square.cols, [&](int64_t j) {
      double most = -HUGE_VAL;
      for (int64_t i = 0; i < square.cols; ++i) most = larger(most, row[i] + square[i][j]);
      result[j] = most;
    });
  }

  /// Only the results for positive, finite values are defined.
  PADDLE_HOST_DEVICE static void logarithms(const float* values, int64_t count, float* results) {
    Team::forEach(count, [&](int64_t i) { results[i] = std::log(values[i]); });
  }

  /// In place. Only the results for values up to 0 are defined.
  template <class Number>
  PADDLE_HOST_DEVICE static void exponentials(Number* values, int64_t count) {
    Team::forEach(count, [&](int64_t i) { values[i] = std::exp(values[i]); });
  }

  /// The logarithm of exp(from[s]) + exp(from[s + step]) + exp(from[s + 2 step] + skips[s]), for
  /// each s. All of these are finite.
  PADDLE_HOST_DEVICE static void mergeNeighbours(const double* from, int step, const double* skips,
                                                 int64_t count, double* result) {
    Team::forEach(count, [&](int64_t s) { result[s] = merged(from + s, step, skips[s]); });
  }

  PADDLE_HOST_DEVICE static double merged(const double* from, int64_t step, double skip) {
    const double stays = from[0];
    const double moves = from[step];
    const double jumps = from[2 * step] + skip;
    const double most = larger(larger(stays, moves), jumps);
    return most + ::log(::exp(stays - most) + ::exp(moves - most) + ::exp(jumps - most));
  }

  PADDLE_HOST_DEVICE static double larger(double a, double b) { return a < b ? b : a; }
};

using PlainLoops = LoopsOf<Alone>;

/// Subtracts the largest of the values from each, and returns it. A NaN counts as the largest.
template <class Team>
PADDLE_HOST_DEVICE double subtractLargest(double* values, int64_t count) {
  struct Peak {
    double most;
    bool hasNaN;
  };
  const Peak peak = Team::fold(
      count, Peak{-HUGE_VAL, false},
      [&](int64_t i) {
        return Peak{values[i], std::isnan(values[i])};
      },
      [](Peak a, Peak b) {
        return Peak{PlainLoops::larger(a.most, b.most), a.hasNaN || b.hasNaN};
      });
  const double most = peak.hasNaN ? NAN : peak.most;
  Team::forEach(count, [&](int64_t i) { values[i] -= most; });
  return most;
}

}  // namespace paddle
