#pragma once

// The kernels of math/segment_products.h. Each call handles one segment.

#include <cmath>

#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"

namespace paddle {

struct WeighSegment {
  FloatRows weights, rows, sums;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return rows.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    float sum = adds ? sums[s][j] : 0;
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) sum += *weights[r] * rows[r][j];
    sums[s][j] = sum;
  }
};

struct DotWithinSegment {
  FloatRows ofSegments, rows, dots;
  const int64_t* offsets;
  bool adds;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t s) const {
    const int64_t first = offsets[s];
    Team::sumEach(
        offsets[s + 1] - first, rows.cols,
        [&](int64_t r, int64_t j) { return ofSegments[s][j] * rows[first + r][j]; },
        [&](int64_t r, float sum) { *dots[first + r] = (adds ? *dots[first + r] : 0) + sum; });
  }
};

struct ScaleOverSegment {
  FloatRows weights, ofSegments, rows;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE int64_t parts() const { return rows.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
      rows[r][j] = (adds ? rows[r][j] : 0) + *weights[r] * ofSegments[s][j];
    }
  }
};

struct ScoreAdditively {
  FloatRows queries, keys, scores;
  const float* weights;
  const int64_t* offsets;

  template <class Team>
  PADDLE_HOST_DEVICE void together(int64_t s) const {
    const int64_t first = offsets[s];
    Team::sumEach(
        offsets[s + 1] - first, keys.cols,
        [&](int64_t r, int64_t j) {
          return weights[j] * tanhf(queries[s][j] + keys[first + r][j]);
        },
        [&](int64_t r, float sum) { *scores[first + r] = sum; });
  }
};

/// Adds to all three gradients; that of the weights has a row for each segment.
struct ScoreAdditivelyBackward {
  FloatRows queries, keys, ofScores, ofQueries, ofKeys, ofWeights;
  const float* weights;
  const int64_t* offsets;

  PADDLE_HOST_DEVICE int64_t parts() const { return keys.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t s, int64_t j) const {
    float ofQuery = 0;
    float ofWeight = 0;
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
      const float hidden = tanhf(queries[s][j] + keys[r][j]);
      const float ofSum = *ofScores[r] * weights[j] * (1 - hidden * hidden);
      ofQuery += ofSum;
      ofWeight += *ofScores[r] * hidden;
      ofKeys[r][j] += ofSum;
    }
    ofQueries[s][j] += ofQuery;
    ofWeights[s][j] += ofWeight;
  }
};

}  // namespace paddle
