#pragma once

// The inner loops of the kernels that sum or search over paths: CRF, Viterbi and CTC. Each kernel
// is written once, over a set of loops; math/cpu/path_loops.cpp has the vectorised set.

#include <cmath>

#include "math/kernels/rows_of.h"

namespace paddle {

struct PlainLoops {
  /// result[j] is the sum over i of row[i] * square[i][j].
  PADDLE_HOST_DEVICE static void sumProducts(const float* row, FloatRows square, float* result) {
    for (int64_t j = 0; j < square.cols; ++j) {
      float sum = 0;
      for (int64_t i = 0; i < square.cols; ++i) sum += row[i] * square[i][j];
      result[j] = sum;
    }
  }

  /// result[j] is the largest over i of row[i] + square[i][j].
  PADDLE_HOST_DEVICE static void maxSums(const double* row, FloatRows square, double* result) {
    for (int64_t j = 0; j < square.cols; ++j) {
      double most = -HUGE_VAL;
      for (int64_t i = 0; i < square.cols; ++i) most = larger(most, row[i] + square[i][j]);
      result[j] = most;
    }
  }

  /// Only the results for positive, finite values are defined.
  PADDLE_HOST_DEVICE static void logarithms(const float* values, int64_t count, float* results) {
    for (int64_t i = 0; i < count; ++i) results[i] = std::log(values[i]);
  }

  /// In place. Only the results for values up to 0 are defined.
  template <class Number>
  PADDLE_HOST_DEVICE static void exponentials(Number* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = std::exp(values[i]);
  }

  /// The logarithm of exp(from[s]) + exp(from[s + step]) + exp(from[s + 2 step] + skips[s]), for
  /// each s. All of these are finite.
  PADDLE_HOST_DEVICE static void mergeNeighbours(const double* from, int step, const double* skips,
                                                 int64_t count, double* result) {
    for (int64_t s = 0; s < count; ++s) {
      const double stays = from[s];
      const double moves = from[s + step];
      const double jumps = from[s + 2 * step] + skips[s];
      const double most = larger(larger(stays, moves), jumps);
      result[s] = most + ::log(::exp(stays - most) + ::exp(moves - most) + ::exp(jumps - most));
    }
  }

  PADDLE_HOST_DEVICE static double larger(double a, double b) { return a < b ? b : a; }
};

/// Subtracts the largest of the values from each, and returns it. A NaN counts as the largest.
PADDLE_HOST_DEVICE inline double subtractLargest(double* values, int64_t count) {
  double most = -HUGE_VAL;
  bool hasNaN = false;
  for (int64_t i = 0; i < count; ++i) {
    most = PlainLoops::larger(most, values[i]);
    hasNaN |= std::isnan(values[i]);
  }
  if (hasNaN) most = NAN;
  for (int64_t i = 0; i < count; ++i) values[i] -= most;
  return most;
}

}  // namespace paddle
