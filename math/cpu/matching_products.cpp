// The matches and convolutions of math/kernels/matching.h as small matrix products. Each image is
// done whole, by the range of calls that holds its first value.

#include <algorithm>
#include <ranges>
#include <vector>

#include "math/cpu/small_product.h"
#include "math/cpu/tuned_kernels.h"
#include "math/kernels/matching.h"

namespace paddle {
namespace {

using Floats = std::vector<float>;

int64_t quotientUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

float* roomFor(Floats& scratch, int64_t count) {
  if (std::ssize(scratch) < count) scratch.resize(count);
  return scratch.data();
}

/// The images that start in a range of calls, where each row of `starts` is `callsEach` of them.
auto imagesIn(const int64_t* starts, int64_t count, int64_t callsEach, int64_t begin, int64_t end) {
  return std::views::iota(firstSequenceFrom(starts, count, quotientUp(begin, callsEach)),
                          firstSequenceFrom(starts, count, quotientUp(end, callsEach)));
}

/// Calls `visit(line, start)` for each row of each channel: with its number when the channels of a
/// row come together, as the parts of the left side do, and with where it is stored.
template <class Visit>
void forEachLine(const ImagePlace& image, int64_t channels, const Visit& visit) {
  for (int64_t t = 0; t < channels; ++t) {
    for (int64_t y = 0; y < image.height; ++y) visit(y * channels + t, image.indexOf(t, y, 0));
  }
}

void matchByProducts(const MatchRows& k, int64_t begin, int64_t end) {
  Floats panelRoom;
  Floats productRoom;
  for (const int64_t b : imagesIn(k.images.starts, k.images.count, 1, begin, end)) {
    const ImagePlace image = k.images[b];
    const int64_t lines = image.height * k.images.channels;
    const int64_t cols = inWholeVectors(image.width);
    const int64_t panelStride = Panels::stride(k.size);
    float* panels = roomFor(panelRoom, quotientUp(cols, Panels::width()) * panelStride);
    float* product = roomFor(productRoom, lines * cols);
    packPanels(k.right + image.firstCol * k.size, k.size, image.width, 1, k.size, panels);
    multiplySmall({lines, k.size, cols, k.left + image.firstRow * k.images.channels * k.size,
                   k.size, 1, panels, Panels::width(), product, cols, false, panelStride});
    forEachLine(image, k.images.channels, [&](int64_t line, int64_t start) {
      std::copy_n(product + line * cols, image.width, k.result + start);
    });
  }
}

/// Multiplies an image's gradient, as a matrix with a row for each line, by rows of any size.
class GradientProduct {
 public:
  GradientProduct(int64_t channels, int64_t size) : channels_(channels), size_(size) {}

  void run(const float* ofImages, const ImagePlace& image, bool isTransposed, const float* rows,
           float* result) {
    const int64_t lines = image.height * channels_;
    // Each copy has a line to spare, so that it is not null for an empty sentence.
    float* matrix = roomFor(matrix_, (lines + 1) * image.width);
    forEachLine(image, channels_, [&](int64_t line, int64_t start) {
      std::copy_n(ofImages + start, image.width, matrix + line * image.width);
    });
    const int64_t cols = inWholeVectors(size_);
    SmallProduct product{lines, image.width, cols,   matrix, image.width, 1,
                         rows,  cols,        result, cols,   false};
    if (isTransposed) {
      std::swap(product.rows, product.depth);
      std::swap(product.leftRowStride, product.leftDepthStride);
    }
    if (cols == size_) return multiplySmall(product);
    product.right =
        copyRows(product.depth, rows, size_, roomFor(wideRows_, (product.depth + 1) * cols), cols);
    product.result = roomFor(wideResult_, product.rows * cols);
    multiplySmall(product);
    copyRows(product.rows, product.result, cols, result, size_);
  }

 private:
  float* copyRows(int64_t count, const float* from, int64_t fromStride, float* to,
                  int64_t toStride) const {
    for (int64_t r = 0; r < count; ++r)
      std::copy_n(from + r * fromStride, size_, to + r * toStride);
    return to;
  }

  int64_t channels_, size_;
  Floats matrix_, wideRows_, wideResult_;
};

void leftGradientByProducts(const MatchRowsBackwardLeft& k, int64_t begin, int64_t end) {
  const int64_t leftSize = k.images.channels * k.size;
  GradientProduct product(k.images.channels, k.size);
  for (const int64_t b : imagesIn(k.images.rowStarts, k.images.count, leftSize, begin, end)) {
    const ImagePlace image = k.images[b];
    product.run(k.ofImages, image, false, k.right + image.firstCol * k.size,
                k.ofLeft + image.firstRow * leftSize);
  }
}

void rightGradientByProducts(const MatchRowsBackwardRight& k, int64_t begin, int64_t end) {
  GradientProduct product(k.images.channels, k.size);
  for (const int64_t b : imagesIn(k.images.colStarts, k.images.count, k.size, begin, end)) {
    const ImagePlace image = k.images[b];
    product.run(k.ofImages, image, true, k.left + image.firstRow * k.images.channels * k.size,
                k.ofRight + image.firstCol * k.size);
  }
}

/// One image as [padded row][channel][column of the window][column of the output]. What the windows
/// of one output row see is then a matrix with a row for each tap, and those of neighbouring output
/// rows overlap; so an image is copied only once for each column of the window.
class Unfolded {
 public:
  explicit Unfolded(const RaggedFilters& shape) : shape_(shape) {}

  /// Starts on an image, with zeros. False if it is empty.
  bool start(int64_t image) {
    in_ = shape_.in[image];
    out_ = shape_.out[image];
    if (in_.height == 0 || in_.width == 0) return false;
    cols_ = inWholeVectors(out_.width);
    rows_ = (out_.height - 1) * shape_.strideY + shape_.height;
    values_.assign(rows_ * rowSize(), 0);
    return true;
  }

  const ImagePlace& out() const { return out_; }
  int64_t cols() const { return cols_; }
  float* matrixFor(int64_t outputRow) { return &values_[outputRow * shape_.strideY * rowSize()]; }

  void read(const float* input) {
    forEachRun([&](float* own, int64_t first, int64_t count) {
      if (shape_.strideX == 1) {
        std::copy_n(input + first, count, own);
      } else {
        for (int64_t j = 0; j < count; ++j) own[j] = input[first + j * shape_.strideX];
      }
    });
  }

  /// Gives each pixel the sum of its copies.
  void fold(float* images) {
    std::fill_n(images + in_.start, shape_.in.channels * in_.height * in_.width, 0.F);
    forEachRun([&](const float* own, int64_t first, int64_t count) {
      for (int64_t j = 0; j < count; ++j) images[first + j * shape_.strideX] += own[j];
    });
  }

 private:
  int64_t rowSize() const { return shape_.in.channels * shape_.width * cols_; }

  /// Calls `visit(own, first, count)` for each row's pixels that one column of the window sees.
  template <class Visit>
  void forEachRun(const Visit& visit) {
    const int64_t above = shape_.height / 2;
    for (int64_t q = 0; q < shape_.width; ++q) {
      const int64_t shift = q - shape_.width / 2;
      const auto firstSeeing = [&](int64_t x) {
        return std::min(out_.width, quotientUp(std::max<int64_t>(0, x - shift), shape_.strideX));
      };
      const int64_t j = firstSeeing(0);
      const int64_t count = firstSeeing(in_.width) - j;
      for (int64_t y = 0; count > 0 && y < std::min(in_.height, rows_ - above); ++y) {
        for (int64_t c = 0; c < shape_.in.channels; ++c) {
          visit(&values_[(y + above) * rowSize() + (c * shape_.width + q) * cols_ + j],
                in_.indexOf(c, y, j * shape_.strideX + shift), count);
        }
      }
    }
  }

  RaggedFilters shape_;
  ImagePlace in_{}, out_{};
  int64_t rows_ = 0, cols_ = 0;
  Floats values_;
};

/// Calls `visit(filter, tap, weight)` for each weight, with its tap's row in an Unfolded's matrix.
template <class Visit>
void forEachWeight(const RaggedFilters& shape, const Visit& visit) {
  for (int64_t o = 0; o < shape.out.channels; ++o) {
    int64_t tap = 0;
    for (int64_t p = 0; p < shape.height; ++p) {
      for (int64_t c = 0; c < shape.in.channels; ++c) {
        for (int64_t q = 0; q < shape.width; ++q) visit(o, tap++, shape.weightOf(o, c, p, q));
      }
    }
  }
}

Floats inOrderOfTaps(const RaggedFilters& shape, const float* weights) {
  Floats ordered(shape.out.channels * shape.taps());
  forEachWeight(shape, [&](int64_t o, int64_t tap, int64_t weight) {
    ordered[o * shape.taps() + tap] = weights[weight];
  });
  return ordered;
}

void convolveByProducts(const ConvolveRagged& k, int64_t begin, int64_t end) {
  const int64_t filters = k.shape.out.channels;
  const int64_t taps = k.shape.taps();
  const Floats weights = inOrderOfTaps(k.shape, k.weights);
  Unfolded image(k.shape);
  Floats room;
  for (const int64_t b : imagesIn(k.shape.out.starts, k.shape.out.count, 1, begin, end)) {
    if (!image.start(b)) continue;
    image.read(k.input);
    const int64_t cols = image.cols();
    float* row = roomFor(room, filters * cols);
    for (int64_t i = 0; i < image.out().height; ++i) {
      multiplySmall({filters, taps, cols, weights.data(), taps, 1, image.matrixFor(i), cols, row,
                     cols, false});
      for (int64_t o = 0; o < filters; ++o) {
        std::copy_n(row + o * cols, image.out().width, k.output + image.out().indexOf(o, i, 0));
      }
    }
  }
}

void inputGradientByProducts(const ConvolveRaggedBackwardInput& k, int64_t begin, int64_t end) {
  const int64_t filters = k.shape.out.channels;
  const int64_t taps = k.shape.taps();
  const Floats weights = inOrderOfTaps(k.shape, k.weights);
  Unfolded image(k.shape);
  Floats room;
  for (const int64_t b : imagesIn(k.shape.in.starts, k.shape.in.count, 1, begin, end)) {
    if (!image.start(b)) continue;
    const int64_t cols = image.cols();
    float* row = roomFor(room, filters * cols);
    for (int64_t i = 0; i < image.out().height; ++i) {
      for (int64_t o = 0; o < filters; ++o) {
        std::copy_n(k.ofOutput + image.out().indexOf(o, i, 0), image.out().width, row + o * cols);
      }
      multiplySmall({taps, filters, cols, weights.data(), 1, taps, row, cols, image.matrixFor(i),
                     cols, true});
    }
    image.fold(k.ofInput);
  }
}

void weightGradientByProducts(const ConvolveRaggedBackwardWeights& k, int64_t begin, int64_t end) {
  const int64_t filters = k.shape.out.channels;
  const int64_t taps = k.shape.taps();
  const int64_t stride = inWholeVectors(filters);
  Unfolded image(k.shape);
  Floats room;
  Floats sums;  // [tap][filter]
  for (int64_t share = quotientUp(begin, filters * taps); share * filters * taps < end; ++share) {
    sums.assign(taps * stride, 0);
    for (const int64_t b : std::views::iota(k.firstImageOf(share), k.firstImageOf(share + 1))) {
      if (!image.start(b)) continue;
      image.read(k.input);
      const ImagePlace out = image.out();
      float* pixels = roomFor(room, out.width * stride);
      for (int64_t i = 0; i < out.height; ++i) {
        for (int64_t o = 0; o < filters; ++o) {
          const float* g = k.ofOutput + out.indexOf(o, i, 0);
          for (int64_t j = 0; j < out.width; ++j) pixels[j * stride + o] = g[j];
        }
        multiplySmall({taps, out.width, stride, image.matrixFor(i), image.cols(), 1, pixels, stride,
                       sums.data(), stride, true});
      }
    }
    forEachWeight(k.shape, [&](int64_t o, int64_t tap, int64_t weight) {
      k.ofWeights[share * filters * taps + weight] = sums[tap * stride + o];
    });
  }
}

const bool kTuned = tuneKernel<MatchRows, matchByProducts>() &&
                    tuneKernel<MatchRowsBackwardLeft, leftGradientByProducts>() &&
                    tuneKernel<MatchRowsBackwardRight, rightGradientByProducts>() &&
                    tuneKernel<ConvolveRagged, convolveByProducts>() &&
                    tuneKernel<ConvolveRaggedBackwardInput, inputGradientByProducts>() &&
                    tuneKernel<ConvolveRaggedBackwardWeights, weightGradientByProducts>();

}  // namespace
}  // namespace paddle
