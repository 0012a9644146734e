#pragma once

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// How a row divides into channels: it is stored as [count / block][pixels][block]. Block 1 is the
/// planar order of configs and data; block = count is channels-last; oneDNN likes 8 or 16.
struct Channels {
  int64_t count = 0;
  int64_t block = 1;

  PADDLE_HOST_DEVICE int64_t channelAt(int64_t column, int64_t pixels) const {
    return column / (pixels * block) * block + column % block;
  }
  PADDLE_HOST_DEVICE int64_t pixelAt(int64_t column, int64_t pixels) const {
    return column / block % pixels;
  }
  PADDLE_HOST_DEVICE int64_t columnOf(int64_t channel, int64_t pixel, int64_t pixels) const {
    return (channel / block * pixels + pixel) * block + channel % block;
  }

  /// Where the element at `index` of a batch in this order is, in a batch in the order `other`.
  PADDLE_HOST_DEVICE int64_t indexIn(Channels other, int64_t index, int64_t pixels) const {
    const int64_t column = index % (count * pixels);
    return index - column +
           other.columnOf(channelAt(column, pixels), pixelAt(column, pixels), pixels);
  }

  bool operator==(const Channels&) const = default;
};

}  // namespace paddle
