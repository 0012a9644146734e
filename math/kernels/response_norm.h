#pragma once

// The kernels of math/response_norm.h. Each call handles all channels of one pixel.

#include <cmath>

#include "math/kernels/channels.h"
#include "math/kernels/rows_of.h"

namespace paddle {

/// y[c] = x[c] * (1 + scale * sum of x[k]^2)^-power, for k from c - below to c + above.
struct ResponseNorm {
  Channels channels;
  int64_t pixels;
  int64_t below, above;
  float scale, power;

  PADDLE_HOST_DEVICE int64_t at(int64_t channel, int64_t pixel) const {
    return channels.columnOf(channel, pixel, pixels);
  }
  PADDLE_HOST_DEVICE int64_t begin(int64_t channel) const {
    return channel > below ? channel - below : 0;
  }
  PADDLE_HOST_DEVICE int64_t end(int64_t channel) const {
    return channel + above < channels.count ? channel + above + 1 : channels.count;
  }
  PADDLE_HOST_DEVICE float base(const float* image, int64_t channel, int64_t pixel) const {
    float sum = 0;
    for (int64_t k = begin(channel); k < end(channel); ++k) {
      sum += image[at(k, pixel)] * image[at(k, pixel)];
    }
    return 1 + scale * sum;
  }
};

struct NormalizeResponses {
  FloatRows input, output;
  ResponseNorm norm;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t image = index / norm.pixels, pixel = index % norm.pixels;
    const float* x = input[image];
    for (int64_t c = 0; c < norm.channels.count; ++c) {
      const int64_t i = norm.at(c, pixel);
      output[image][i] = x[i] * powf(norm.base(x, c, pixel), -norm.power);
    }
  }
};

struct NormalizeResponsesBackward {
  FloatRows input, outputGradient, inputGradient;
  ResponseNorm norm;
  bool adds;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t image = index / norm.pixels, pixel = index % norm.pixels;
    const float* x = input[image];
    float* result = inputGradient[image];
    for (int64_t c = 0; !adds && c < norm.channels.count; ++c) result[norm.at(c, pixel)] = 0;
    for (int64_t c = 0; c < norm.channels.count; ++c) {
      const int64_t i = norm.at(c, pixel);
      const float base = norm.base(x, c, pixel);
      const float direct = outputGradient[image][i] * powf(base, -norm.power);
      const float throughSum = -2 * norm.scale * norm.power * direct * x[i] / base;
      result[i] += direct;
      for (int64_t k = norm.begin(c); k < norm.end(c); ++k) {
        result[norm.at(k, pixel)] += throughSum * x[norm.at(k, pixel)];
      }
    }
  }
};

}  // namespace paddle
