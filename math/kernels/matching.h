#pragma once

// The kernels of math/matching.h. All their tensors are contiguous.

#include <cmath>

#include "math/kernels/top_k.h"

namespace paddle {

/// One of a batch of ragged images.
struct ImagePlace {
  int64_t start, firstRow, firstCol;
  int64_t height, width;

  PADDLE_HOST_DEVICE int64_t indexOf(int64_t channel, int64_t y, int64_t x) const {
    return start + (channel * height + y) * width + x;
  }
};

/// The first of `count` sequences that starts at or after `row`; `count` if there is none.
PADDLE_HOST_DEVICE inline int64_t firstSequenceFrom(const int64_t* offsets, int64_t count,
                                                    int64_t row) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (offsets[middle] < row) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// RaggedImages inside a kernel.
struct ImagePlaces {
  const int64_t *starts, *rowStarts, *colStarts;
  int64_t count, channels;

  PADDLE_HOST_DEVICE ImagePlace operator[](int64_t b) const {
    return {starts[b], rowStarts[b], colStarts[b], rowStarts[b + 1] - rowStarts[b],
            colStarts[b + 1] - colStarts[b]};
  }
  /// The image that holds `index`, by one of the three lists of starts.
  PADDLE_HOST_DEVICE int64_t holding(const int64_t* offsets, int64_t index) const {
    return firstSequenceFrom(offsets, count, index + 1) - 1;
  }
};

/// Where a value of the batch is.
struct RaggedPixel {
  PADDLE_HOST_DEVICE RaggedPixel(const ImagePlaces& images, int64_t index)
      : image(images.holding(images.starts, index)) {
    const ImagePlace place = images[image];
    const int64_t line = (index - place.start) / place.width;
    channel = line / place.height;
    y = line % place.height;
    x = (index - place.start) % place.width;
  }

  int64_t image, channel, y, x;
};

/// Each call makes one value of the images.
struct MatchRows {
  ImagePlaces images;
  int64_t size;
  const float *left, *right;
  float* result;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const RaggedPixel at(images, index);
    const ImagePlace image = images[at.image];
    const float* a = left + ((image.firstRow + at.y) * images.channels + at.channel) * size;
    const float* b = right + (image.firstCol + at.x) * size;
    float sum = 0;
    for (int64_t d = 0; d < size; ++d) sum += a[d] * b[d];
    result[index] = sum;
  }
};

/// Each call makes one value of the gradient.
struct MatchRowsBackwardLeft {
  ImagePlaces images;
  int64_t size;
  const float *ofImages, *right;
  float* ofLeft;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t row = index / size / images.channels;
    const ImagePlace image = images[images.holding(images.rowStarts, row)];
    const float* g =
        ofImages + image.indexOf(index / size % images.channels, row - image.firstRow, 0);
    float sum = 0;
    for (int64_t x = 0; x < image.width; ++x) {
      sum += g[x] * right[(image.firstCol + x) * size + index % size];
    }
    ofLeft[index] = sum;
  }
};

struct MatchRowsBackwardRight {
  ImagePlaces images;
  int64_t size;
  const float *ofImages, *left;
  float* ofRight;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t col = index / size;
    const ImagePlace image = images[images.holding(images.colStarts, col)];
    float sum = 0;
    for (int64_t y = 0; y < image.height; ++y) {
      for (int64_t t = 0; t < images.channels; ++t) {
        sum += ofImages[image.indexOf(t, y, col - image.firstCol)] *
               left[((image.firstRow + y) * images.channels + t) * size + index % size];
      }
    }
    ofRight[index] = sum;
  }
};

/// A RaggedConvolution inside a kernel.
struct RaggedFilters {
  ImagePlaces in, out;
  int64_t height, width, strideY, strideX;

  PADDLE_HOST_DEVICE int64_t taps() const { return in.channels * height * width; }
  PADDLE_HOST_DEVICE int64_t weightOf(int64_t filter, int64_t channel, int64_t p, int64_t q) const {
    return ((filter * in.channels + channel) * height + p) * width + q;
  }
  /// What row p and column q of the window at (i, j) see.
  PADDLE_HOST_DEVICE float seen(const float* input, const ImagePlace& image, int64_t channel,
                                int64_t i, int64_t j, int64_t p, int64_t q) const {
    const int64_t y = i * strideY + p - height / 2;
    const int64_t x = j * strideX + q - width / 2;
    const bool isInside = y >= 0 && y < image.height && x >= 0 && x < image.width;
    return isInside ? input[image.indexOf(channel, y, x)] : 0;
  }
};

/// Each call makes one value of the output.
struct ConvolveRagged {
  RaggedFilters shape;
  const float *input, *weights;
  float* output;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const RaggedPixel at(shape.out, index);
    const ImagePlace image = shape.in[at.image];
    const float* weight = weights + at.channel * shape.taps();
    float sum = 0;
    for (int64_t c = 0; c < shape.in.channels; ++c) {
      for (int64_t p = 0; p < shape.height; ++p) {
        for (int64_t q = 0; q < shape.width; ++q) {
          sum += *weight++ * shape.seen(input, image, c, at.y, at.x, p, q);
        }
      }
    }
    output[index] = sum;
  }
};

/// Each call makes one value of the gradient.
struct ConvolveRaggedBackwardInput {
  RaggedFilters shape;
  const float *ofOutput, *weights;
  float* ofInput;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const RaggedPixel at(shape.in, index);
    const ImagePlace out = shape.out[at.image];
    const int64_t y = at.y + shape.height / 2;
    const int64_t x = at.x + shape.width / 2;
    float sum = 0;
    for (int64_t p = y % shape.strideY; p < shape.height && p <= y; p += shape.strideY) {
      for (int64_t q = x % shape.strideX; q < shape.width && q <= x; q += shape.strideX) {
        const int64_t i = (y - p) / shape.strideY;
        const int64_t j = (x - q) / shape.strideX;
        if (i >= out.height || j >= out.width) continue;
        for (int64_t o = 0; o < shape.out.channels; ++o) {
          sum += weights[shape.weightOf(o, at.channel, p, q)] * ofOutput[out.indexOf(o, i, j)];
        }
      }
    }
    ofInput[index] = sum;
  }
};

/// The batch is cut into shares of whole images. Each call sums one weight's gradient in one share.
struct ConvolveRaggedBackwardWeights {
  RaggedFilters shape;
  int64_t shares;
  const float *input, *ofOutput;
  float* ofWeights;  ///< a row for each share

  PADDLE_HOST_DEVICE int64_t firstImageOf(int64_t share) const {
    const ImagePlaces& out = shape.out;
    return firstSequenceFrom(out.starts, out.count, out.starts[out.count] * share / shares);
  }

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t q = index % shape.width;
    const int64_t p = index / shape.width % shape.height;
    const int64_t c = index / shape.width / shape.height % shape.in.channels;
    const int64_t o = index / shape.taps() % shape.out.channels;
    const int64_t share = index / shape.taps() / shape.out.channels;
    float sum = 0;
    for (int64_t b = firstImageOf(share), end = firstImageOf(share + 1); b < end; ++b) {
      const ImagePlace in = shape.in[b];
      const ImagePlace out = shape.out[b];
      for (int64_t i = 0; i < out.height; ++i) {
        for (int64_t j = 0; j < out.width; ++j) {
          sum += ofOutput[out.indexOf(o, i, j)] * shape.seen(input, in, c, i, j, p, q);
        }
      }
    }
    ofWeights[index] = sum;
  }
};

/// TopMeans inside a kernel. A line is one row of one channel; they are counted as they are stored.
struct RankedLines {
  ImagePlaces images;
  const int64_t* ks;
  int64_t kCount;
  IdRows winners;

  PADDLE_HOST_DEVICE ImagePlace imageOf(int64_t line) const {
    return images[images.holding(images.rowStarts, line / images.channels)];
  }
  PADDLE_HOST_DEVICE int64_t firstLine(const ImagePlace& image) const {
    return image.firstRow * images.channels;
  }
  PADDLE_HOST_DEVICE int64_t firstValue(const ImagePlace& image, int64_t line) const {
    return image.start + (line - firstLine(image)) * image.width;
  }
  PADDLE_HOST_DEVICE int64_t firstMean(const ImagePlace& image, int64_t line) const {
    const int64_t own = line - firstLine(image);
    return (firstLine(image) + own % image.height * images.channels + own / image.height) * kCount;
  }
  /// How many values the first `k` ranks of a line have.
  PADDLE_HOST_DEVICE static int64_t filled(const ImagePlace& image, int64_t k) {
    return k < image.width ? k : image.width;
  }
};

/// Each call handles one line.
struct AverageLargest {
  RankedLines lines;
  const float* input;
  FloatRows largest;  ///< room to work in, as large as the winners
  float* means;

  PADDLE_HOST_DEVICE void operator()(int64_t line) const {
    const ImagePlace image = lines.imageOf(line);
    float* values = const_cast<float*>(input) + lines.firstValue(image, line);
    const int64_t ranks = RankedLines::filled(image, lines.winners.cols);
    float* sums = largest[line];
    TopKOfRow{{values, 0, image.width}, {sums, 0, ranks}, {lines.winners[line], 0, ranks}}(0);
    for (int64_t x = 0; x < image.width; ++x) {
      if (!(values[x] >= -INFINITY)) sums[0] = NAN;
    }
    for (int64_t rank = 1; rank < ranks; ++rank) sums[rank] += sums[rank - 1];
    float* mean = means + lines.firstMean(image, line);
    for (int64_t m = 0; m < lines.kCount; ++m) {
      const int64_t k = lines.ks[m];
      mean[m] = ranks == 0 ? 0 : sums[RankedLines::filled(image, k) - 1] / float(k);
    }
  }
};

/// Each call handles one line, and adds to its gradient.
struct AverageLargestBackward {
  RankedLines lines;
  const float* ofMeans;
  float* ofInput;

  PADDLE_HOST_DEVICE void operator()(int64_t line) const {
    const ImagePlace image = lines.imageOf(line);
    const float* g = ofMeans + lines.firstMean(image, line);
    const int64_t* winners = lines.winners[line];
    float* gradient = ofInput + lines.firstValue(image, line);
    for (int64_t m = 0; m < lines.kCount; ++m) {
      const float share = g[m] / float(lines.ks[m]);
      const int64_t ranks = RankedLines::filled(image, lines.ks[m]);
      for (int64_t rank = 0; rank < ranks; ++rank) gradient[winners[rank]] += share;
    }
  }
};

}  // namespace paddle
