#pragma once

// The kernels of math/regions.h.

#include <cmath>

#include "math/kernels/rows_of.h"

namespace paddle {

/// Images stored as [channels][height][width].
struct PlanarImages {
  FloatRows rows;
  int64_t channels, height, width;

  /// Planes and lines are numbered through the whole batch.
  PADDLE_HOST_DEVICE float* plane(int64_t number) const {
    return rows[number / channels] + number % channels * height * width;
  }
  PADDLE_HOST_DEVICE float* line(int64_t number) const {
    return plane(number / height) + number % height * width;
  }
};

/// One axis of a resizing in which the first and last pixels stay where they are.
struct ResizedAxis {
  struct Blend {
    int64_t lower, upper;
    float ofUpper;
  };

  PADDLE_HOST_DEVICE ResizedAxis(int64_t from, int64_t to)
      : last(from - 1), ratio(to > 1 ? double(from - 1) / double(to - 1) : 0) {}

  PADDLE_HOST_DEVICE Blend blendFor(int64_t output) const {
    const double place = double(output) * ratio;
    const auto lower = int64_t(place);
    return {lower, lower < last ? lower + 1 : last, float(place - double(lower))};
  }

  int64_t last;
  double ratio;
};

/// Each call handles one line of the output.
struct ResizeBilinearly {
  PlanarImages input, output;

  PADDLE_HOST_DEVICE void operator()(int64_t line) const {
    const ResizedAxis across(input.width, output.width);
    const auto y = ResizedAxis(input.height, output.height).blendFor(line % output.height);
    const float* top = input.plane(line / output.height) + y.lower * input.width;
    const float* bottom = top + (y.upper - y.lower) * input.width;
    float* result = output.line(line);
    for (int64_t j = 0; j < output.width; ++j) {
      const auto x = across.blendFor(j);
      const float left = top[x.lower] + y.ofUpper * (bottom[x.lower] - top[x.lower]);
      const float right = top[x.upper] + y.ofUpper * (bottom[x.upper] - top[x.upper]);
      result[j] = left + x.ofUpper * (right - left);
    }
  }
};

/// The images are gradients. Each call adds to one line of the input's.
struct ResizeBilinearlyBackward {
  PlanarImages input, output;

  PADDLE_HOST_DEVICE void operator()(int64_t line) const {
    const ResizedAxis down(input.height, output.height), across(input.width, output.width);
    const int64_t own = line % input.height;
    const float* plane = output.plane(line / input.height);
    float* result = input.line(line);
    const int64_t first = own > 0 && down.ratio > 0 ? int64_t(double(own - 1) / down.ratio) : 0;
    for (int64_t i = first; i < output.height; ++i) {
      const auto y = down.blendFor(i);
      if (y.lower > own) break;
      const float share = (y.lower == own ? 1 - y.ofUpper : 0) + (y.upper == own ? y.ofUpper : 0);
      for (int64_t j = 0; share != 0 && j < output.width; ++j) {
        const auto x = across.blendFor(j);
        const float gradient = share * plane[i * output.width + j];
        result[x.lower] += gradient * (1 - x.ofUpper);
        result[x.upper] += gradient * x.ofUpper;
      }
    }
  }
};

/// Each call handles one line.
struct ScaleBoxes {
  PlanarImages input, output;
  FloatRows boxes;
  float factor;
  bool adds;

  PADDLE_HOST_DEVICE static bool covers(const float* ends, int64_t place) {
    return place + 1 >= int64_t(ends[0]) && place < int64_t(ends[1]);
  }

  PADDLE_HOST_DEVICE void operator()(int64_t line) const {
    const int64_t plane = line / input.height;
    const float* box = boxes[plane / input.channels];
    const bool isCrossed =
        covers(box, plane % input.channels) && covers(box + 2, line % input.height);
    const float* x = input.line(line);
    float* y = output.line(line);
    for (int64_t j = 0; j < input.width; ++j) {
      const float value = isCrossed && covers(box + 4, j) ? factor * x[j] : x[j];
      y[j] = adds ? y[j] + value : value;
    }
  }
};

/// How one side of a region divides into bins.
struct RegionBins {
  PADDLE_HOST_DEVICE RegionBins(float from, float to, int64_t bins, int64_t side)
      : start(int64_t(roundf(from))),
        length(fmaxf(roundf(to) - roundf(from) + 1, 1) / float(bins)),
        side(side) {}

  PADDLE_HOST_DEVICE int64_t begin(int64_t bin) const { return cut(floorf(float(bin) * length)); }
  PADDLE_HOST_DEVICE int64_t end(int64_t bin) const { return cut(ceilf(float(bin + 1) * length)); }
  PADDLE_HOST_DEVICE int64_t cut(float offset) const {
    const int64_t place = start + int64_t(offset);
    if (place < 0) return 0;
    return place < side ? place : side;
  }

  int64_t start;
  float length;
  int64_t side;
};

/// Each call handles one channel of one region.
struct PoolRegions {
  PlanarImages input, output;
  FloatRows regions;
  int64_t* winners;  ///< a pixel for each output, or -1; null if they are not wanted
  float scale;

  PADDLE_HOST_DEVICE void operator()(int64_t plane) const {
    const float* region = regions[plane / input.channels];
    const float* x = input.plane(int64_t(region[0]) * input.channels + plane % input.channels);
    const RegionBins across(region[1] * scale, region[3] * scale, output.width, input.width);
    const RegionBins down(region[2] * scale, region[4] * scale, output.height, input.height);
    float* y = output.plane(plane);
    int64_t place = plane * output.height * output.width;
    for (int64_t i = 0; i < output.height; ++i) {
      const int64_t top = down.begin(i), bottom = down.end(i);
      for (int64_t j = 0; j < output.width; ++j) {
        const int64_t winner = largestIn(x, top, bottom, across.begin(j), across.end(j));
        *y++ = winner < 0 ? 0 : x[winner];
        if (winners != nullptr) winners[place++] = winner;
      }
    }
  }

  PADDLE_HOST_DEVICE int64_t largestIn(const float* x, int64_t top, int64_t bottom, int64_t left,
                                       int64_t right) const {
    if (top >= bottom || left >= right) return -1;
    int64_t winner = top * input.width + left;
    float most = x[winner];
    for (int64_t line = top * input.width; line < bottom * input.width; line += input.width) {
      for (int64_t pixel = line + left; pixel < line + right; ++pixel) {
        winner = x[pixel] > most ? pixel : winner;
        most = x[pixel] > most ? x[pixel] : most;
      }
    }
    return winner;
  }
};

/// The images are gradients. Each call adds to one plane of the input's, region by region.
struct PoolRegionsBackward {
  PlanarImages input, output;
  FloatRows regions;
  const int64_t* winners;
  int64_t regionCount;

  PADDLE_HOST_DEVICE void operator()(int64_t plane) const {
    const int64_t bins = output.height * output.width;
    const int64_t image = plane / input.channels;
    float* result = input.plane(plane);
    for (int64_t region = 0; region < regionCount; ++region) {
      if (int64_t(*regions[region]) != image) continue;
      const int64_t pooled = region * input.channels + plane % input.channels;
      const float* gradient = output.plane(pooled);
      for (int64_t bin = 0; bin < bins; ++bin) {
        const int64_t winner = winners[pooled * bins + bin];
        if (winner >= 0) result[winner] += gradient[bin];
      }
    }
  }
};

}  // namespace paddle
