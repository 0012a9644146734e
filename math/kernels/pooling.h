#pragma once

// Pooling and its gradient, one result element at a time.

#include "math/kernels/window.h"

namespace paddle {

PADDLE_HOST_DEVICE inline int64_t poolDivisor(const Pooling& pool, int64_t y, int64_t x) {
  return pool.kind == PoolKind::Average ? pool.y.covered(y) * pool.x.covered(x)
                                        : pool.y.window * pool.x.window;
}

/// For max pooling `winner` gets the tap that won, or -1 for a window outside the image.
PADDLE_HOST_DEVICE inline float pooledAt(const Pooling& pool, const float* input, int64_t index,
                                         int64_t& winner) {
  const Windows::Place at = pool.outputPlace(index);
  float result = 0;
  winner = -1;
  pool.forEachSource(at, [&](int64_t tapY, int64_t tapX, int64_t y, int64_t x) {
    const float value = input[pool.inputIndex({at.image, at.channel, y, x})];
    if (pool.kind != PoolKind::Max) {
      result += value / float(poolDivisor(pool, at.y, at.x));
    } else if (winner < 0 || value > result) {
      result = value;
      winner = tapY * pool.x.window + tapX;
    }
  });
  return result;
}

PADDLE_HOST_DEVICE inline float poolGradientAt(const Pooling& pool, const int64_t* winners,
                                               const float* gradient, int64_t index) {
  const Windows::Place at = pool.inputPlace(index);
  float sum = 0;
  pool.forEachReader(at, [&](int64_t tapY, int64_t tapX, int64_t y, int64_t x) {
    const int64_t output = pool.outputIndex({at.image, at.channel, y, x});
    if (pool.kind != PoolKind::Max) {
      sum += gradient[output] / float(poolDivisor(pool, y, x));
    } else if (winners[output] == tapY * pool.x.window + tapX) {
      sum += gradient[output];
    }
  });
  return sum;
}

}  // namespace paddle
