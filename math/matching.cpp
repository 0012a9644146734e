#include "math/matching.h"

#include <glog/logging.h>

#include <algorithm>

#include "math/contiguous.h"
#include "math/kernels/matching.h"
#include "math/launch.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int64_t kMostValues = int64_t{1} << 40;
/// Enough for as many threads, and few enough that adding them up costs little.
constexpr int64_t kMostShares = 64;

Device& deviceOf(const Ragged& sequences) { return sequences.onDevice().device(); }

ImagePlaces placesOf(const RaggedImages& images) {
  const Device& device = deviceOf(images.values);
  const auto starts = [&](const Ragged& level) { return device.data<int64_t>(level.onDevice()); };
  return {starts(images.values), starts(images.heights), starts(images.widths),
          images.values.count(), images.channels};
}

RaggedFilters filtersOf(const RaggedConvolution& shape) {
  const auto [height, width, strideY, strideX] = shape.window;
  return {placesOf(shape.in), placesOf(shape.out), height, width, strideY, strideX};
}

RankedLines linesOf(const TopMeans& taken) {
  const Device& device = taken.ks.device();
  return {placesOf(taken.images), device.data<int64_t>(taken.ks), taken.ks.size(),
          rowsOf<int64_t>(taken.winners, device)};
}

Tensor emptyImages(const RaggedImages& images) {
  return Tensor::empty(deviceOf(images.values), {images.values.rows(), 1});
}

/// Launches `Kernel{shape..., a, b, result}` for each value of the result. `work` is that of all.
template <class Kernel, class... Geometry>
void computeEach(const Tensor& a, const Tensor& b, const Target& result, int64_t work,
                 const Geometry&... shape) {
  produce(result, [&](const Tensor& values) {
    Device& device = values.device();
    const Tensor first = packed(a);
    const Tensor second = packed(b);
    launch(device, values.size(), work / values.size() + 1,
           Kernel{shape..., device.data<float>(first), device.data<float>(second),
                  device.data<float>(values)});
  });
}

int64_t workOf(const RaggedConvolution& shape) {
  return shape.out.values.rows() * shape.in.channels * shape.window.height * shape.window.width;
}

}  // namespace

RaggedImages::RaggedImages(Ragged givenHeights, Ragged givenWidths, int64_t channels)
    : heights(std::move(givenHeights)), widths(std::move(givenWidths)), channels(channels) {
  CHECK_EQ(heights.count(), widths.count());
  std::vector<int64_t> starts = {0};
  starts.reserve(heights.count() + 1);
  for (int64_t b = 0; b < heights.count(); ++b) {
    const double size = static_cast<double>(channels) * heights.length(b) * widths.length(b);
    require(size <= kMostValues - starts.back(),
            "the images of the batch have more than {} values, which is the limit", kMostValues);
    starts.push_back(starts.back() + static_cast<int64_t>(size));
  }
  values = Ragged(starts).to(deviceOf(heights));
}

Ragged everyNth(const Ragged& sequences, int64_t stride) {
  if (stride == 1) return sequences;
  std::vector<int64_t> offsets = {0};
  offsets.reserve(sequences.count() + 1);
  for (int64_t i = 0; i < sequences.count(); ++i) {
    offsets.push_back(offsets.back() + (sequences.length(i) + stride - 1) / stride);
  }
  return Ragged(offsets).to(deviceOf(sequences));
}

Tensor matchRows(const RowMatch& match) {
  const auto& [images, left, right] = match;
  CHECK(left.rows() == images.heights.rows() && right.rows() == images.widths.rows());
  CHECK_EQ(left.cols(), images.channels * right.cols());
  Tensor result = emptyImages(images);
  computeEach<MatchRows>(left, right, result, result.size() * right.cols(), placesOf(images),
                         right.cols());
  return result;
}

void matchRowsBackward(const RowMatch& match, const Tensor& ofImages, const Target& ofLeft,
                       const Target& ofRight) {
  CHECK_EQ(ofImages.size(), match.images.values.rows());
  const ImagePlaces images = placesOf(match.images);
  const int64_t size = match.right.cols();
  const int64_t work = ofImages.size() * size;
  if (ofLeft) computeEach<MatchRowsBackwardLeft>(ofImages, match.right, ofLeft, work, images, size);
  if (ofRight) {
    computeEach<MatchRowsBackwardRight>(ofImages, match.left, ofRight, work, images, size);
  }
}

RaggedConvolution::RaggedConvolution(RaggedImages images, int64_t filters, CentredWindow window)
    : in(std::move(images)),
      out(everyNth(in.heights, window.strideY), everyNth(in.widths, window.strideX), filters),
      window(window) {}

Tensor convolveRagged(const RaggedConvolution& shape, const Tensor& input, const Tensor& weights) {
  const RaggedFilters filters = filtersOf(shape);
  CHECK_EQ(input.size(), shape.in.values.rows());
  CHECK_EQ(weights.size(), shape.out.channels * filters.taps());
  Tensor output = emptyImages(shape.out);
  computeEach<ConvolveRagged>(input, weights, output, workOf(shape), filters);
  return output;
}

void convolveRaggedBackwardInput(const RaggedConvolution& shape, const Tensor& ofOutput,
                                 const Tensor& weights, const Target& ofInput) {
  CHECK_EQ(ofOutput.size(), shape.out.values.rows());
  computeEach<ConvolveRaggedBackwardInput>(ofOutput, weights, ofInput, workOf(shape),
                                           filtersOf(shape));
}

void convolveRaggedBackwardWeights(const RaggedConvolution& shape, const Tensor& input,
                                   const Tensor& ofOutput, const Target& ofWeights) {
  static const Formula kSame = Formula::of([](const Expr& x) { return x; });
  CHECK_EQ(ofOutput.size(), shape.out.values.rows());
  const int64_t count = std::clamp<int64_t>(shape.in.values.count(), 1, kMostShares);
  const Tensor shares = Tensor::empty(input.device(), {count, ofWeights.tensor.size()});
  computeEach<ConvolveRaggedBackwardWeights>(input, ofOutput, shares, workOf(shape),
                                             filtersOf(shape), count);
  produce(ofWeights, [&](const Tensor& sums) { map(kSame, {shares}, {sumPerChannel(sums)}); });
}

TopMeans averageLargest(const RaggedImages& images, const Tensor& input,
                        const std::vector<int64_t>& ks, const Tensor& means) {
  constexpr int64_t kWorkOfRank = 4;
  const int64_t lines = images.heights.rows() * images.channels;
  CHECK_EQ(input.size(), images.values.rows());
  CHECK(means.isContiguous() && means.size() == lines * std::ssize(ks));
  int64_t widest = 0;
  for (int64_t b = 0; b < images.widths.count(); ++b) {
    widest = std::max(widest, images.widths.length(b));
  }
  Device& device = input.device();
  const Shape ranked = {lines, std::min(widest, std::ranges::max(ks))};
  TopMeans taken{images, Tensor::of(ks).to(device), Tensor::empty(device, ranked, DType::Int64)};
  const Tensor values = packed(input);
  const Tensor largest = Tensor::empty(device, ranked);
  launch(device, lines, kWorkOfRank * ranked.cols() * widest,
         AverageLargest{linesOf(taken), device.data<float>(values), rowsOf(largest, device),
                        device.data<float>(means)});
  return taken;
}

void averageLargestBackward(const TopMeans& taken, const Tensor& ofMeans, const Target& ofInput) {
  constexpr int64_t kWorkOfLine = 128;
  CHECK_EQ(ofMeans.size(), taken.winners.rows() * taken.ks.size());
  produce(ofInput, [&](const Tensor& gradient) {
    Device& device = gradient.device();
    const Tensor given = packed(ofMeans);
    fill(gradient, 0);
    launch(device, taken.winners.rows(), kWorkOfLine,
           AverageLargestBackward{linesOf(taken), device.data<float>(given),
                                  device.data<float>(gradient)});
  });
}

}  // namespace paddle
