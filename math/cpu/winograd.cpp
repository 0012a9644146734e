#include "math/cpu/winograd.h"

#include <algorithm>

#include "math/cpu/lookahead.h"
#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/cpu/vector_loops.h"
#include "math/cpu/winograd_matrices.h"
#include "math/cpu/winograd_transforms.h"
#include "math/device.h"

namespace paddle::winograd {
namespace {

int64_t tilesAlong(int64_t pixels) { return (pixels + kTile - 1) / kTile; }

int64_t pairsOfPoints(const Convolution& shape) {
  return pointsFor(int(shape.x.window)) * pointsFor(int(shape.x.window));
}

int64_t tileCount(const Convolution& shape, int64_t images) {
  return images * tilesAlong(shape.y.output) * tilesAlong(shape.x.output);
}

int threadsForTiles(const Convolution& shape, int64_t tiles) {
  return threadsFor(tiles * pairsOfPoints(shape) * shape.in.count * shape.out.count / 4);
}

/// Tiles that go through the three stages together: few enough to stay in the second-level cache,
/// and enough to pay for reading the transformed filters.
int64_t tilesInBlock(const Convolution& shape) {
  constexpr int64_t kRows = SmallProduct::kRowsTogether;
  return kRows * std::clamp<int64_t>(std::min(shape.in.count, shape.out.count) / 16, 4, 16);
}

/// An odd number of cache lines, so that what lies this far apart does not crowd into one set.
int64_t spacious(int64_t floats) {
  return (((floats - 1) / kFloatsPerLine + 1) | 1) * kFloatsPerLine;
}

Domain fromTile(const Domain& domain, int64_t tile) {
  return {domain.at(0, tile), domain.pointStride, domain.tileStride};
}

struct DomainBuffer : Domain {
  DomainBuffer(int64_t floats, int64_t pointStride, int64_t tileStride)
      : Domain{nullptr, pointStride, tileStride}, memory(Tensor::empty(cpu(), {floats})) {
    values = cpu().data<float>(memory);
  }

  Tensor memory;
};

/// A tile's points are adjacent, since the transforms are bound by their loads and stores.
DomainBuffer blockBuffer(const Convolution& shape, int64_t channels, int64_t tiles) {
  const int64_t tileStride = spacious(pairsOfPoints(shape) * channels);
  return {tiles * tileStride, channels, tileStride};
}

/// A point's matrix is compact, since the products read it many times.
DomainBuffer filterBuffer(const Convolution& shape) {
  const int64_t filters = shape.out.count;
  const int64_t rowStride = filters < 8 * kFloatsPerLine ? filters : spacious(filters);
  const int64_t pointStride = spacious(shape.in.count * rowStride);
  return {pairsOfPoints(shape) * pointStride, pointStride, rowStride};
}

/// Transformed filters as the right sides of products: a matrix for each pair of points.
struct Filters {
  const float* values;
  int64_t pointStride, rowStride;
  int64_t panelStride = 0;  ///< as in a SmallProduct
};

Filters filtersIn(const Domain& domain) {
  return {domain.values, domain.pointStride, domain.tileStride};
}

template <class Make>
std::vector<DomainBuffer> oneForEach(int threads, const Make& make) {
  std::vector<DomainBuffer> buffers;
  std::generate_n(std::back_inserter(buffers), threads, make);
  return buffers;
}

Tiles outputTiles(const Convolution& shape, const Tensor& images) {
  return {
      Role::Output,   int(shape.x.window), cpu().data<float>(images),  shape.out,
      shape.y.output, shape.x.output,      tilesAlong(shape.y.output), tilesAlong(shape.x.output)};
}

Tiles inputTiles(const Convolution& shape, const Tensor& images) {
  return {
      Role::Input,      int(shape.x.window), cpu().data<float>(images),  shape.in,
      shape.y.input,    shape.x.input,       tilesAlong(shape.y.output), tilesAlong(shape.x.output),
      -shape.y.padding, -shape.x.padding};
}

/// The filters as one tile for each input channel, with the output channels last.
Tiles filterTiles(const Convolution& shape, const Tensor& filters) {
  return {Role::Filter,
          int(shape.x.window),
          cpu().data<float>(filters),
          {shape.out.count, shape.out.count},
          shape.y.window,
          shape.x.window};
}

/// Where the weight of an output channel, an input channel and a tap is stored.
struct WeightOrder {
  int64_t first, outputStride, inputStride, tapStride;

  static WeightOrder forward(const Convolution& shape) {
    const int64_t taps = shape.y.window * shape.x.window;
    return {0, shape.in.count * taps, taps, 1};
  }

  /// Calls `visit(index in filterTiles, index in the weights)` for a range of input channels.
  template <class Visit>
  void forEach(const Convolution& shape, int64_t begin, int64_t end, const Visit& visit) const {
    const int64_t taps = shape.y.window * shape.x.window;
    const int64_t outputs = shape.out.count;
    for (int64_t input = begin; input < end; ++input) {
      for (int64_t output = 0; output < outputs; ++output) {
        const int64_t stored = first + output * outputStride + input * inputStride;
        for (int64_t tap = 0; tap < taps; ++tap) {
          visit((input * taps + tap) * outputs + output, stored + tap * tapStride);
        }
      }
    }
  }
};

DomainBuffer transformFilters(const Convolution& shape, const Tensor& weights, WeightOrder order) {
  DomainBuffer domain = filterBuffer(shape);
  const Tensor reordered = Tensor::empty(cpu(), {weights.size()});
  const Tiles tiles = filterTiles(shape, reordered);
  const auto* stored = cpu().data<float>(weights);
  parallelFor(shape.in.count, threadsFor(16 * weights.size()),
              [&](int, int64_t begin, int64_t end) {
                order.forEach(shape, begin, end,
                              [&](int64_t to, int64_t from) { tiles.images[to] = stored[from]; });
                toDomain(tiles, begin, end - begin, fromTile(domain, begin));
              });
  return domain;
}

/// The rows of pixels that some tiles cover.
void askFor(const Tiles& tiles, int64_t first, int64_t count, Lookahead& ahead) {
  if (count <= 0) return;
  const auto [channels, block] = tiles.channels;
  const int64_t side = tiles.role == Role::Input ? pointsFor(tiles.window) : kTile;
  const int64_t pixels = tiles.height * tiles.width;
  const int64_t last = (first + count - 1) / tiles.across;
  for (int64_t band = first / tiles.across; band <= last;) {
    const int64_t image = band / tiles.down;
    const int64_t end = std::min(last + 1, (image + 1) * tiles.down);
    const int64_t top = std::max<int64_t>(0, tiles.top + band % tiles.down * kTile);
    const int64_t bottom =
        std::min(tiles.height, tiles.top + (end - 1) % tiles.down * kTile + side);
    const int64_t groups = bottom - top == tiles.height ? channels : block;
    for (int64_t channel = 0; channel < channels; channel += groups) {
      ahead.add(tiles.images + (image * channels + channel) * pixels + top * tiles.width * block,
                (bottom - top) * tiles.width * groups);
    }
    band = end;
  }
}

void multiplyPoints(const Convolution& shape, const Domain& x, const Filters& filters,
                    const Domain& y, int64_t tiles, int64_t begin, int64_t end,
                    Lookahead* ahead = nullptr) {
  for (int64_t point = begin; point < end; ++point) {
    multiplySmall({tiles, shape.in.count, shape.out.count, x.at(point), x.tileStride, 1,
                   filters.values + point * filters.pointStride, filters.rowStride, y.at(point),
                   y.tileStride, false, filters.panelStride, nullptr, ahead});
  }
}

void correlate(const Convolution& shape, const Tensor& input, const Filters& filters,
               const Finish& finish, const Tensor& output) {
  const int64_t tiles = tileCount(shape, input.rows());
  const int threads = threadsForTiles(shape, tiles);
  const Tiles from = inputTiles(shape, input);
  const Tiles to = outputTiles(shape, output);
  // Where the filters outweigh the tiles, threads share out the points, and so the filters.
  if (shape.in.count * shape.out.count > tiles * (shape.in.count + shape.out.count)) {
    const DomainBuffer x = blockBuffer(shape, shape.in.count, tiles);
    const DomainBuffer y = blockBuffer(shape, shape.out.count, tiles);
    parallelFor(tiles, threads, [&](int, int64_t begin, int64_t end) {
      toDomain(from, begin, end - begin, fromTile(x, begin));
    });
    parallelFor(pairsOfPoints(shape), threads, [&](int, int64_t begin, int64_t end) {
      multiplyPoints(shape, x, filters, y, tiles, begin, end);
    });
    return parallelFor(tiles, threads, [&](int, int64_t begin, int64_t end) {
      fromDomain(fromTile(y, begin), to, begin, end - begin, finish);
    });
  }
  const int64_t block = tilesInBlock(shape);
  const auto inputs =
      oneForEach(threads, [&] { return blockBuffer(shape, shape.in.count, block); });
  const auto outputs =
      oneForEach(threads, [&] { return blockBuffer(shape, shape.out.count, block); });
  const auto body = [&](int thread, int64_t index) {
    const int64_t first = index * block;
    const int64_t count = std::min(block, tiles - first);
    toDomain(from, first, count, inputs[thread]);
    Lookahead ahead;
    askFor(to, first, count, ahead);
    askFor(from, first + count, std::min(block, tiles - first - count), ahead);
    multiplyPoints(shape, inputs[thread], filters, outputs[thread], count, 0, pairsOfPoints(shape),
                   &ahead);
    fromDomain(outputs[thread], to, first, count, finish);
  };
  parallelBalanced((tiles - 1) / block + 1, threads, body);
}

/// Adds up the threads' sums, and takes them out of the domain into the weights' order.
void storeWeightGradient(const Convolution& shape, const std::vector<DomainBuffer>& sums,
                         const Tensor& weightGradient) {
  const Domain& total = sums.front();
  const Tensor reordered = Tensor::empty(cpu(), {weightGradient.size()});
  const Tiles tiles = filterTiles(shape, reordered);
  auto* stored = cpu().data<float>(weightGradient);
  parallelFor(
      shape.in.count, threadsFor(16 * reordered.size()), [&](int, int64_t begin, int64_t end) {
        for (size_t thread = 1; thread < sums.size(); ++thread) {
          for (int64_t point = 0; point < pairsOfPoints(shape); ++point) {
            addInto(total.at(point, begin), sums[thread].at(point, begin),
                    static_cast<int>((end - begin) * total.tileStride));
          }
        }
        fromDomain(fromTile(total, begin), tiles, begin, end - begin, {});
        WeightOrder::forward(shape).forEach(
            shape, begin, end, [&](int64_t from, int64_t to) { stored[to] = tiles.images[from]; });
      });
}

bool isPlain(const Slide& slide) { return slide.stride == 1 && slide.dilation == 1; }

/// `filterTiles` is what the filters cost beside the products, counted in tiles.
bool beatsDirect(const Convolution& shape, int64_t images, int64_t filterTiles) {
  const int64_t window = shape.x.window;
  if ((window != 3 && window != 5) || shape.y.window != window || !isPlain(shape.x) ||
      !isPlain(shape.y) || shape.groups != 1) {
    return false;
  }
  if (shape.in.block % vectorLanes() != 0 || shape.out.block % vectorLanes() != 0) return false;
  const int64_t direct = images * shape.y.output * shape.x.output * window * window;
  return 2 * (tileCount(shape, images) + filterTiles) * pairsOfPoints(shape) < direct;
}

Finish finishOf(const Epilogue& epilogue) {
  return {cpu().data<float>(epilogue.bias), epilogue.relu, cpu().data<float>(epilogue.residual)};
}

}  // namespace

bool suits(const Convolution& shape, int64_t images) { return beatsDirect(shape, images, 32); }

/// They still have to come from memory, and are four times as many.
bool suitsTransformed(const Convolution& shape, int64_t images) {
  return beatsDirect(shape, images, 6);
}

bool suitsWeightGradient(const Convolution& shape, int64_t images) {
  constexpr int64_t kMostFloats = 24 << 20;
  constexpr int64_t kFewestTilesEach = 16;
  const int64_t tiles = tileCount(shape, images);
  const int64_t threads = threadsForTiles(shape, tiles);
  const int64_t floats = threads * pairsOfPoints(shape) * shape.in.count * shape.out.count;
  return suits(shape, images) && floats <= kMostFloats &&
         (threads <= 4 || tiles >= kFewestTilesEach * threads);
}

void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
              const Epilogue& epilogue, const Tensor& output) {
  const DomainBuffer filters = transformFilters(shape, weights, WeightOrder::forward(shape));
  correlate(shape, input, filtersIn(filters), finishOf(epilogue), output);
}

/// In panels, so that the products read them from memory in one stream.
Tensor transform(const Convolution& shape, const Tensor& weights) {
  const DomainBuffer domain = transformFilters(shape, weights, WeightOrder::forward(shape));
  const int64_t panels = (shape.out.count + Panels::width() - 1) / Panels::width();
  Tensor packed =
      Tensor::empty(cpu(), {pairsOfPoints(shape), panels * Panels::stride(shape.in.count)});
  for (int64_t point = 0; point < packed.rows(); ++point) {
    packPanels(domain.at(point), shape.in.count, shape.out.count, domain.tileStride, 1,
               cpu().data<float>(packed) + point * packed.cols());
  }
  return packed;
}

void convolveTransformed(const Convolution& shape, const Tensor& input, const Tensor& transformed,
                         const Epilogue& epilogue, float ceiling, const Tensor& output) {
  Finish finish = finishOf(epilogue);
  finish.ceiling = ceiling;
  const Filters filters{cpu().data<float>(transformed), transformed.cols(), Panels::width(),
                        Panels::stride(shape.in.count)};
  correlate(shape, input, filters, finish, output);
}

/// The same correlation from the outputs to the inputs, with each filter turned half round.
void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Tensor& inputGradient) {
  Convolution reverse = shape;
  std::swap(reverse.in, reverse.out);
  for (Slide* slide : {&reverse.y, &reverse.x}) {
    std::swap(slide->input, slide->output);
    slide->padding = slide->window - 1 - slide->padding;
  }
  const WeightOrder forward = WeightOrder::forward(shape);
  const WeightOrder turned{forward.inputStride - 1, forward.inputStride, forward.outputStride, -1};
  const DomainBuffer filters = transformFilters(reverse, weights, turned);
  correlate(reverse, outputGradient, filtersIn(filters), {}, inputGradient);
}

/// In the domain, the filters' gradient is the transposed inputs times the outputs' gradient.
void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Tensor& weightGradient) {
  const int64_t tiles = tileCount(shape, input.rows());
  const int64_t block = tilesInBlock(shape);
  const auto threads = static_cast<int>(std::min<int64_t>(threadsForTiles(shape, tiles), tiles));
  const Tiles ofInput = inputTiles(shape, input);
  const Tiles ofGradient = outputTiles(shape, outputGradient);
  const auto inputs =
      oneForEach(threads, [&] { return blockBuffer(shape, shape.in.count, block); });
  const auto gradients =
      oneForEach(threads, [&] { return blockBuffer(shape, shape.out.count, block); });
  const auto sums = oneForEach(threads, [&] { return filterBuffer(shape); });
  parallelFor(tiles, threads, [&](int thread, int64_t begin, int64_t end) {
    const Domain& x = inputs[thread];
    const Domain& g = gradients[thread];
    const Domain& sum = sums[thread];
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      toDomain(ofInput, first, count, x);
      toDomain(ofGradient, first, count, g);
      Lookahead ahead;
      for (const Tiles& each : {ofInput, ofGradient}) {
        askFor(each, first + count, std::min(block, end - first - count), ahead);
      }
      for (int64_t point = 0; point < pairsOfPoints(shape); ++point) {
        multiplySmall({shape.in.count, count, shape.out.count, x.at(point), 1, x.tileStride,
                       g.at(point), g.tileStride, sum.at(point), sum.tileStride, first > begin, 0,
                       nullptr, &ahead});
      }
    }
  });
  storeWeightGradient(shape, sums, weightGradient);
}

}  // namespace paddle::winograd
