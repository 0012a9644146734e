#pragma once

// Convolution and its gradients, one result element at a time.

#include "math/kernels/window.h"

namespace paddle {

PADDLE_HOST_DEVICE inline int64_t weightIndex(const Convolution& conv, int64_t filter,
                                              int64_t groupChannel, int64_t tapY, int64_t tapX) {
  return ((filter * conv.groupChannels() + groupChannel) * conv.y.window + tapY) * conv.x.window +
         tapX;
}

PADDLE_HOST_DEVICE inline float convolvedAt(const Convolution& conv, const float* input,
                                            const float* weights, int64_t index) {
  const Windows::Place at = conv.outputPlace(index);
  const int64_t firstChannel = at.channel / conv.groupFilters() * conv.groupChannels();
  float sum = 0;
  conv.forEachSource(at, [&](int64_t tapY, int64_t tapX, int64_t y, int64_t x) {
    for (int64_t c = 0; c < conv.groupChannels(); ++c) {
      sum += weights[weightIndex(conv, at.channel, c, tapY, tapX)] *
             input[conv.inputIndex({at.image, firstChannel + c, y, x})];
    }
  });
  return sum;
}

PADDLE_HOST_DEVICE inline float inputGradientAt(const Convolution& conv, const float* gradient,
                                                const float* weights, int64_t index) {
  const Windows::Place at = conv.inputPlace(index);
  const int64_t firstFilter = at.channel / conv.groupChannels() * conv.groupFilters();
  float sum = 0;
  conv.forEachReader(at, [&](int64_t tapY, int64_t tapX, int64_t y, int64_t x) {
    for (int64_t f = firstFilter; f < firstFilter + conv.groupFilters(); ++f) {
      sum += weights[weightIndex(conv, f, at.channel % conv.groupChannels(), tapY, tapX)] *
             gradient[conv.outputIndex({at.image, f, y, x})];
    }
  });
  return sum;
}

PADDLE_HOST_DEVICE inline float weightGradientAt(const Convolution& conv, int64_t images,
                                                 const float* input, const float* gradient,
                                                 int64_t index) {
  const int64_t taps = conv.y.window * conv.x.window;
  const int64_t filter = index / taps / conv.groupChannels();
  const int64_t channel =
      filter / conv.groupFilters() * conv.groupChannels() + index / taps % conv.groupChannels();
  double sum = 0;
  for (int64_t pixel = 0; pixel < conv.y.output * conv.x.output; ++pixel) {
    const int64_t outY = pixel / conv.x.output;
    const int64_t outX = pixel % conv.x.output;
    const int64_t y = conv.y.source(outY, index % taps / conv.x.window);
    const int64_t x = conv.x.source(outX, index % conv.x.window);
    if (y < 0 || x < 0) continue;
    for (int64_t image = 0; image < images; ++image) {
      sum += input[conv.inputIndex({image, channel, y, x})] *
             gradient[conv.outputIndex({image, filter, outY, outX})];
    }
  }
  return float(sum);
}

}  // namespace paddle
