#pragma once

#include <cstdint>

#include "math/kernels/channels.h"

namespace paddle {

/// A window sliding along one axis of an image. Window i starts at i * stride - padding; what lies
/// outside the image, on either side, is padding.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  PADDLE_HOST_DEVICE int64_t span() const { return (window - 1) * dilation + 1; }

  /// The input position under one tap of window `index`, or -1 in the padding.
  PADDLE_HOST_DEVICE int64_t source(int64_t index, int64_t tap) const {
    const int64_t position = index * stride - padding + tap * dilation;
    return position >= 0 && position < input ? position : -1;
  }

  /// The window that has `position` under that tap, or -1 if there is none.
  PADDLE_HOST_DEVICE int64_t reader(int64_t position, int64_t tap) const {
    const int64_t start = position + padding - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < output ? start / stride : -1;
  }

  /// How far the last window reaches past the image; negative if it stops short.
  PADDLE_HOST_DEVICE int64_t overhang() const {
    return (output - 1) * stride - padding + span() - input;
  }

  /// How many positions of the image an undilated window covers.
  PADDLE_HOST_DEVICE int64_t covered(int64_t index) const {
    const int64_t start = index * stride - padding;
    const int64_t count =
        (start + window < input ? start + window : input) - (start > 0 ? start : 0);
    return count > 0 ? count : 0;
  }

  bool operator==(const Slide&) const = default;
};

/// Windows over images, and the layout of the images that go in and come out.
struct Windows {
  Channels in;
  Channels out;
  Slide y;
  Slide x;

  struct Place {
    int64_t image, channel, y, x;
  };

  PADDLE_HOST_DEVICE int64_t inputSize() const { return in.count * y.input * x.input; }
  PADDLE_HOST_DEVICE int64_t outputSize() const { return out.count * y.output * x.output; }

  PADDLE_HOST_DEVICE int64_t inputIndex(Place at) const {
    return at.image * inputSize() +
           in.columnOf(at.channel, at.y * x.input + at.x, y.input * x.input);
  }
  PADDLE_HOST_DEVICE int64_t outputIndex(Place at) const {
    return at.image * outputSize() +
           out.columnOf(at.channel, at.y * x.output + at.x, y.output * x.output);
  }
  PADDLE_HOST_DEVICE Place inputPlace(int64_t index) const {
    return placeOf(index, in, y.input, x.input);
  }
  PADDLE_HOST_DEVICE Place outputPlace(int64_t index) const {
    return placeOf(index, out, y.output, x.output);
  }

  /// Calls `visit(tapY, tapX, y, x)` for each input pixel in the window of an output pixel.
  template <class Visit>
  PADDLE_HOST_DEVICE void forEachSource(Place output, Visit visit) const {
    for (int64_t tapY = 0; tapY < y.window; ++tapY) {
      const int64_t row = y.source(output.y, tapY);
      for (int64_t tapX = 0; row >= 0 && tapX < x.window; ++tapX) {
        const int64_t column = x.source(output.x, tapX);
        if (column >= 0) visit(tapY, tapX, row, column);
      }
    }
  }

  /// Calls `visit(tapY, tapX, y, x)` for each output pixel whose window holds an input pixel.
  template <class Visit>
  PADDLE_HOST_DEVICE void forEachReader(Place input, Visit visit) const {
    for (int64_t tapY = 0; tapY < y.window; ++tapY) {
      const int64_t row = y.reader(input.y, tapY);
      for (int64_t tapX = 0; row >= 0 && tapX < x.window; ++tapX) {
        const int64_t column = x.reader(input.x, tapX);
        if (column >= 0) visit(tapY, tapX, row, column);
      }
    }
  }

  bool operator==(const Windows&) const = default;

 private:
  PADDLE_HOST_DEVICE static Place placeOf(int64_t index, Channels channels, int64_t height,
                                          int64_t width) {
    const int64_t pixels = height * width;
    const int64_t column = index % (channels.count * pixels);
    const int64_t pixel = channels.pixelAt(column, pixels);
    return {index / (channels.count * pixels), channels.channelAt(column, pixels), pixel / width,
            pixel % width};
  }
};

/// A cross-correlation whose weights are stored as [filters][channels / groups][y][x].
struct Convolution : Windows {
  int64_t groups = 1;

  PADDLE_HOST_DEVICE int64_t groupChannels() const { return in.count / groups; }
  PADDLE_HOST_DEVICE int64_t groupFilters() const { return out.count / groups; }
  PADDLE_HOST_DEVICE int64_t weightCount() const {
    return out.count * groupChannels() * y.window * x.window;
  }

  bool operator==(const Convolution&) const = default;
};

enum class PoolKind : int64_t {
  Max,              // of equal values, the first in row order wins
  Average,          // over the pixels inside the image
  AverageOfWindow,  // over the whole window, padding included
};

/// A window that lies wholly outside the image gives 0.
struct Pooling : Windows {
  PoolKind kind = PoolKind::Max;

  bool operator==(const Pooling&) const = default;
};

}  // namespace paddle
