#pragma once

// The kernels of math/image_blocks.h. Each call handles one image.

#include "math/kernels/rows_of.h"
#include "math/kernels/window.h"

namespace paddle {

/// The windows of an image, each of which is a row of [channel][y][x].
struct ImageBlocks {
  int64_t channels;
  Slide y, x;

  PADDLE_HOST_DEVICE int64_t count() const { return y.output * x.output; }

  /// Calls `visit(value, pixel)` for each value of an image's blocks; in the padding, with -1.
  template <class Visit>
  PADDLE_HOST_DEVICE void forEachValue(FloatRows blocks, int64_t image, const Visit& visit) const {
    for (int64_t block = 0; block < count(); ++block) {
      float* value = blocks[image * count() + block];
      const int64_t down = block / x.output;
      const int64_t across = block % x.output;
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t i = 0; i < y.window; ++i) {
          const int64_t line = y.source(down, i);
          for (int64_t j = 0; j < x.window; ++j) {
            const int64_t column = x.source(across, j);
            const bool isInside = line >= 0 && column >= 0;
            visit(*value++, isInside ? (channel * y.input + line) * x.input + column : -1);
          }
        }
      }
    }
  }
};

struct CutIntoBlocks {
  FloatRows images, blocks;
  ImageBlocks shape;

  PADDLE_HOST_DEVICE void operator()(int64_t image) const {
    const float* pixels = images[image];
    shape.forEachValue(blocks, image,
                       [=](float& value, int64_t pixel) { value = pixel < 0 ? 0 : pixels[pixel]; });
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return shape.count() * blocks.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t image, int64_t part) const {
    const int64_t block = part / blocks.cols;
    const int64_t j = part % blocks.cols;
    const int64_t line =
        shape.y.source(block / shape.x.output, j / shape.x.window % shape.y.window);
    const int64_t column = shape.x.source(block % shape.x.output, j % shape.x.window);
    const int64_t channel = j / (shape.y.window * shape.x.window);
    const int64_t pixel = (channel * shape.y.input + line) * shape.x.input + column;
    blocks[image * shape.count() + block][j] = line < 0 || column < 0 ? 0 : images[image][pixel];
  }
};

struct AddBlocks {
  FloatRows images, blocks;
  ImageBlocks shape;

  PADDLE_HOST_DEVICE void operator()(int64_t image) const {
    float* pixels = images[image];
    shape.forEachValue(blocks, image, [=](float value, int64_t pixel) {
      if (pixel >= 0) pixels[pixel] += value;
    });
  }

  PADDLE_HOST_DEVICE int64_t parts() const { return images.cols; }
  PADDLE_HOST_DEVICE void operator()(int64_t image, int64_t pixel) const {
    const Windows windows{{shape.channels}, {shape.channels}, shape.y, shape.x};
    const Windows::Place at = windows.inputPlace(pixel);
    float sum = images[image][pixel];
    windows.forEachReader(at, [&](int64_t i, int64_t j, int64_t down, int64_t across) {
      const float* block = blocks[image * shape.count() + down * shape.x.output + across];
      sum += block[(at.channel * shape.y.window + i) * shape.x.window + j];
    });
    images[image][pixel] = sum;
  }
};

}  // namespace paddle
