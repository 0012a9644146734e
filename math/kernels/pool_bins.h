#pragma once

// The kernels of math/pool_bins.h. Each call handles one line of one channel of one image.

#include "math/kernels/rows_of.h"
#include "math/kernels/window.h"

namespace paddle {

/// The positions along an axis from `begin` up to `end`.
struct PoolBin {
  int64_t begin, end;

  /// Bin `index` of `count` that cover `length`, each rounded outwards.
  PADDLE_HOST_DEVICE static PoolBin adaptive(int64_t index, int64_t count, int64_t length) {
    return {index * length / count, ((index + 1) * length + count - 1) / count};
  }

  PADDLE_HOST_DEVICE int64_t size() const { return end - begin; }
};

/// A pool of planar images. If it is adaptive, only the lengths of its slides count.
struct BinnedPooling : Pooling {
  bool isAdaptive = false;

  struct Line {
    int64_t image, channel, y;
  };

  /// What output position `index` reads. It is empty for a window outside the image.
  PADDLE_HOST_DEVICE PoolBin binOf(const Slide& slide, int64_t index) const {
    if (isAdaptive) return PoolBin::adaptive(index, slide.output, slide.input);
    const int64_t start = index * slide.stride - slide.padding;
    const int64_t begin = start > 0 ? start : 0;
    return {begin, begin + slide.covered(index)};
  }

  PADDLE_HOST_DEVICE Line lineAt(int64_t index, int64_t height) const {
    return {index / height / in.count, index / height % in.count, index % height};
  }

  /// The position in its plane of a bin's first largest value, or -1 if it has none.
  PADDLE_HOST_DEVICE int64_t winnerOf(const float* plane, PoolBin down, PoolBin across) const {
    int64_t winner = -1;
    for (int64_t row = down.begin; row < down.end; ++row) {
      for (int64_t at = row * x.input + across.begin; at < row * x.input + across.end; ++at) {
        if (winner < 0 || plane[at] > plane[winner]) winner = at;
      }
    }
    return winner;
  }

  PADDLE_HOST_DEVICE float meanOf(const float* plane, PoolBin down, PoolBin across) const {
    float sum = 0;
    for (int64_t row = down.begin; row < down.end; ++row) {
      for (int64_t j = across.begin; j < across.end; ++j) sum += plane[row * x.input + j];
    }
    return sum / float(down.size() * across.size());
  }
};

/// A call for each line of the output.
struct LocateMaxima {
  FloatRows images, positions;
  BinnedPooling shape;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const BinnedPooling::Line line = shape.lineAt(index, shape.y.output);
    const float* plane = images[line.image] + line.channel * shape.y.input * shape.x.input;
    float* found =
        positions[line.image] + (line.channel * shape.y.output + line.y) * shape.x.output;
    const PoolBin down = shape.binOf(shape.y, line.y);
    for (int64_t j = 0; j < shape.x.output; ++j) {
      found[j] = float(shape.winnerOf(plane, down, shape.binOf(shape.x, j)));
    }
  }
};

/// A call for each line of the output. `winners` may be null.
struct PoolAdaptively {
  FloatRows images, result;
  int64_t* winners;
  BinnedPooling shape;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const BinnedPooling::Line line = shape.lineAt(index, shape.y.output);
    const float* plane = images[line.image] + line.channel * shape.y.input * shape.x.input;
    float* pooled = result[line.image] + (line.channel * shape.y.output + line.y) * shape.x.output;
    const PoolBin down = shape.binOf(shape.y, line.y);
    for (int64_t j = 0; j < shape.x.output; ++j) {
      const PoolBin across = shape.binOf(shape.x, j);
      if (shape.kind != PoolKind::Max) {
        pooled[j] = shape.meanOf(plane, down, across);
        continue;
      }
      const int64_t winner = shape.winnerOf(plane, down, across);
      pooled[j] = plane[winner];
      if (winners != nullptr) winners[index * shape.x.output + j] = winner;
    }
  }
};

/// A call for each line of the input, to whose gradient it adds.
struct PoolAdaptivelyBackward {
  FloatRows ofImages, ofResult;
  const int64_t* winners;
  BinnedPooling shape;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const BinnedPooling::Line line = shape.lineAt(index, shape.y.input);
    float* sums = ofImages[line.image] + (line.channel * shape.y.input + line.y) * shape.x.input;
    // The bins that hold this line are its own bin in the opposite direction.
    const PoolBin readers = PoolBin::adaptive(line.y, shape.y.input, shape.y.output);
    for (int64_t i = readers.begin; i < readers.end; ++i) {
      const int64_t first = (line.channel * shape.y.output + i) * shape.x.output;
      const float* gradients = ofResult[line.image] + first;
      if (shape.kind == PoolKind::Max) {
        addToWinners(gradients, winners + line.image * shape.outputSize() + first, line.y, sums);
      } else {
        spread(gradients, shape.binOf(shape.y, i).size(), sums);
      }
    }
  }

 private:
  PADDLE_HOST_DEVICE void addToWinners(const float* gradients, const int64_t* positions, int64_t y,
                                       float* sums) const {
    for (int64_t j = 0; j < shape.x.output; ++j) {
      const int64_t column = positions[j] - y * shape.x.input;
      if (column >= 0 && column < shape.x.input) sums[column] += gradients[j];
    }
  }

  PADDLE_HOST_DEVICE void spread(const float* gradients, int64_t height, float* sums) const {
    for (int64_t j = 0; j < shape.x.output; ++j) {
      const PoolBin across = shape.binOf(shape.x, j);
      const float share = gradients[j] / float(height * across.size());
      for (int64_t column = across.begin; column < across.end; ++column) sums[column] += share;
    }
  }
};

}  // namespace paddle
