#pragma once

// The kernels of math/segment_products.h. Each call handles one segment.

#include <cmath>

#include "math/kernels/rows_of.h"

namespace paddle {

struct WeighSegment {
  FloatRows weights, rows, sums;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t j = 0; j < rows.cols; ++j) {
      float sum = adds ? sums[s][j] : 0;
      for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) sum += *weights[r] * rows[r][j];
      sums[s][j] = sum;
    }
  }
};

struct DotWithinSegment {
  FloatRows ofSegments, rows, dots;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
      float sum = adds ? *dots[r] : 0;
      for (int64_t j = 0; j < rows.cols; ++j) sum += ofSegments[s][j] * rows[r][j];
      *dots[r] = sum;
    }
  }
};

struct ScaleOverSegment {
  FloatRows weights, ofSegments, rows;
  const int64_t* offsets;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
      for (int64_t j = 0; j < rows.cols; ++j) {
        rows[r][j] = (adds ? rows[r][j] : 0) + *weights[r] * ofSegments[s][j];
      }
    }
  }
};

struct ScoreAdditively {
  FloatRows queries, keys, scores;
  const float* weights;
  const int64_t* offsets;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
      float sum = 0;
      for (int64_t j = 0; j < keys.cols; ++j) sum += weights[j] * tanhf(queries[s][j] + keys[r][j]);
      *scores[r] = sum;
    }
  }
};

/// Adds to all three gradients; that of the weights has a row for each segment.
struct ScoreAdditivelyBackward {
  FloatRows queries, keys, ofScores, ofQueries, ofKeys, ofWeights;
  const float* weights;
  const int64_t* offsets;

  PADDLE_HOST_DEVICE void operator()(int64_t s) const {
    for (int64_t r = offsets[s]; r < offsets[s + 1]; ++r) {
      for (int64_t j = 0; j < keys.cols; ++j) {
        const float hidden = tanhf(queries[s][j] + keys[r][j]);
        const float ofSum = *ofScores[r] * weights[j] * (1 - hidden * hidden);
        ofQueries[s][j] += ofSum;
        ofKeys[r][j] += ofSum;
        ofWeights[s][j] += *ofScores[r] * hidden;
      }
    }
  }
};

}  // namespace paddle
