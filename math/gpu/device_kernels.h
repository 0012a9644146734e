#pragma once

// The kernels behind GpuDevice's own methods. Unless it says otherwise, each call handles one value
// of the result.

#include "math/gpu/commands.h"
#include "math/kernels/convolution.h"
#include "math/kernels/pooling.h"
#include "math/kernels/rows_of.h"
#include "utils/philox.h"

namespace paddle::gpu {

/// Each call handles one row.
template <class Word>
struct CopyWords {
  static constexpr bool kIgnoresFaults = true;

  RowsOf<Word> source, destination;

  PADDLE_HOST_DEVICE int64_t parts() const { return source.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t row, int64_t j) const {
    destination[row][j] = source[row][j];
  }
};

/// Each call handles one id. Only that of the first bad one writes.
struct CheckIds {
  IdRows ids;
  int64_t least, most, place;
  IdFault* fault;

  PADDLE_HOST_DEVICE bool isBad(int64_t row) const { return *ids[row] < least || *ids[row] > most; }

  PADDLE_HOST_DEVICE void operator()(int64_t row) const {
    if (!isBad(row)) return;
    for (int64_t earlier = row - 1; earlier >= 0; --earlier) {
      if (isBad(earlier)) return;
    }
    *fault = {1, row, *ids[row], least, most, place};
  }
};

/// Each call handles four values.
struct FillUniform {
  float* values;
  int64_t size;
  uint64_t key;

  PADDLE_HOST_DEVICE void operator()(int64_t block) const {
    const auto words = randomBlock(key, block);
    for (int k = 0; k < 4; ++k) {
      if (4 * block + k < size) values[4 * block + k] = unitFloat(words.v[k]);
    }
  }
};

/// Copies images to another channel order, and pads or crops them: the windows have one tap.
struct Reframe {
  Windows shape;
  const float* source;
  float* result;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    const Windows::Place at = shape.outputPlace(i);
    const int64_t y = shape.y.source(at.y, 0);
    const int64_t x = shape.x.source(at.x, 0);
    result[i] = y < 0 || x < 0 ? 0 : source[shape.inputIndex({at.image, at.channel, y, x})];
  }
};

struct Pool {
  Pooling shape;
  const float* input;
  float* output;
  int64_t* winners;  ///< may be null

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    int64_t winner = 0;
    output[i] = pooledAt(shape, input, i, winner);
    if (winners != nullptr) winners[i] = winner;
  }
};

struct PoolBackward {
  Pooling shape;
  const int64_t* winners;
  const float* outputGradient;
  float* inputGradient;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    inputGradient[i] = poolGradientAt(shape, winners, outputGradient, i);
  }
};

/// For the shapes that cuDNN cannot do.
struct ConvolvePlainly {
  Convolution shape;
  int64_t images;
  Unknown unknown;
  float *input, *weights, *output;

  int64_t calls() const {
    if (unknown == Unknown::Weights) return shape.weightCount();
    return images * (unknown == Unknown::Input ? shape.inputSize() : shape.outputSize());
  }

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    if (unknown == Unknown::Output) output[i] = convolvedAt(shape, input, weights, i);
    if (unknown == Unknown::Input) input[i] = inputGradientAt(shape, output, weights, i);
    if (unknown == Unknown::Weights) weights[i] = weightGradientAt(shape, images, input, output, i);
  }
};

}  // namespace paddle::gpu
