#include "math/cpu/winograd.h"

#include <algorithm>
#include <vector>

#include "math/cpu/small_product.h"
#include "math/cpu/threads.h"
#include "math/cpu/winograd_filters.h"
#include "math/device.h"
#include "math/lanes.h"

namespace paddle::winograd {
namespace {

int64_t tilesAlong(int64_t pixels) { return (pixels + kTile - 1) / kTile; }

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

/// A tile's points are adjacent, since the transforms are bound by their loads and stores.
DomainBuffer blockBuffer(const Convolution& shape, int64_t channels, int64_t tiles) {
  const int64_t tileStride = spacious(pairsOfPoints(shape) * channels);
  return {tiles * tileStride, channels, tileStride};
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
  multiplySmall({tiles, shape.in.count, shape.out.count, x.at(begin), x.tileStride, 1,
                 filters.values + begin * filters.pointStride, filters.rowStride, y.at(begin),
                 y.tileStride, false, filters.panelStride, nullptr, ahead},
                {end - begin, x.pointStride, filters.pointStride, y.pointStride});
}

/// In the domain, the filters' gradient is the transposed inputs times the outputs' gradient.
void sumOverTiles(const Convolution& shape, const Domain& x, const Domain& g, const Domain& sum,
                  int64_t tiles, bool adds, Lookahead& ahead) {
  multiplySmall({shape.in.count, tiles, shape.out.count, x.values, 1, x.tileStride, g.values,
                 g.tileStride, sum.values, sum.tileStride, adds, 0, nullptr, &ahead},
                {pairsOfPoints(shape), x.pointStride, g.pointStride, sum.pointStride});
}

bool filtersOutweigh(const Convolution& shape, int64_t tiles) {
  return shape.in.count * shape.out.count > tiles * (shape.in.count + shape.out.count);
}

void correlate(const Convolution& shape, const Tensor& input, const Filters& filters,
               const Finish& finish, const Tensor& output) {
  const int64_t tiles = tileCount(shape, input.rows());
  const int threads = threadsForTiles(shape, tiles);
  const Tiles from = inputTiles(shape, input);
  const Tiles to = outputTiles(shape, output);
  // Where the filters outweigh the tiles, threads share out the points, and so the filters.
  if (filtersOutweigh(shape, tiles)) {
    const DomainBuffer x = blockBuffer(shape, shape.in.count, tiles);
    const DomainBuffer y = blockBuffer(shape, shape.out.count, tiles);
    parallelFor(tiles, threads, [&](int, int64_t begin, int64_t end) {
      toDomain(from, begin, end - begin, x.fromTile(begin));
    });
    parallelFor(pairsOfPoints(shape), threads, [&](int, int64_t begin, int64_t end) {
      multiplyPoints(shape, x, filters, y, tiles, begin, end);
    });
    return parallelFor(tiles, threads, [&](int, int64_t begin, int64_t end) {
      fromDomain(y.fromTile(begin), to, begin, end - begin, finish);
    });
  }
  const int64_t block = tilesInBlock(shape);
  SharedItems blocks((tiles - 1) / block + 1, threads);
  runLanes(threads, [&](int thread) {
    const DomainBuffer x = blockBuffer(shape, shape.in.count, block);
    const DomainBuffer y = blockBuffer(shape, shape.out.count, block);
    blocks.work(thread, [&](int64_t index) {
      const int64_t first = index * block;
      const int64_t count = std::min(block, tiles - first);
      Lookahead ahead;
      askFor(to, first, count, ahead);
      askFor(from, first + count, std::min(block, tiles - first - count), ahead);
      toDomain(from, first, count, x, &ahead);
      multiplyPoints(shape, x, filters, y, count, 0, pairsOfPoints(shape), &ahead);
      fromDomain(y, to, first, count, finish, &ahead);
    });
  });
}

/// A convolution that goes along with the sum for its filters' gradient, on the same tiles.
struct Alongside {
  Filters filters;
  Finish finish;
  Tiles to;
};

/// Returns each thread's `gradientOfTaps`.
std::vector<Tensor> sumFilterGradient(const Convolution& shape, const Tensor& input,
                                      const Tensor& outputGradient,
                                      const Alongside* alongside = nullptr) {
  const int64_t tiles = tileCount(shape, input.rows());
  const int64_t block = tilesInBlock(shape);
  const auto threads = static_cast<int>(std::min<int64_t>(threadsForTiles(shape, tiles), tiles));
  const Tiles ofInput = inputTiles(shape, input);
  const Tiles ofGradient = outputTiles(shape, outputGradient);
  std::vector<Tensor> parts(threads);
  runLanes(threads, [&](int thread) {
    const DomainBuffer x = blockBuffer(shape, shape.in.count, block);
    const DomainBuffer y = blockBuffer(shape, shape.out.count, block);
    const DomainBuffer sum = filterBuffer(shape);
    const int64_t begin = tiles * thread / threads;
    const int64_t end = tiles * (thread + 1) / threads;
    for (int64_t first = begin; first < end; first += block) {
      const int64_t count = std::min(block, end - first);
      Lookahead ahead;
      if (alongside != nullptr) askFor(alongside->to, first, count, ahead);
      for (const Tiles& each : {ofInput, ofGradient}) {
        askFor(each, first + count, std::min(block, end - first - count), ahead);
      }
      toDomain(ofInput, first, count, x, &ahead);
      toDomain(ofGradient, first, count, y, &ahead);
      sumOverTiles(shape, x, y, sum, count, first > begin, ahead);
      if (alongside == nullptr) continue;
      multiplyPoints(shape, x, alongside->filters, y, count, 0, pairsOfPoints(shape), &ahead);
      fromDomain(y, alongside->to, first, count, alongside->finish, &ahead);
    }
    parts[thread] = gradientOfTaps(shape, sum);
  });
  return parts;
}

/// The same correlation from the outputs to the inputs, for filters in the turned order.
Convolution reversed(const Convolution& shape) {
  Convolution reverse = shape;
  std::swap(reverse.in, reverse.out);
  for (Slide* slide : {&reverse.y, &reverse.x}) {
    std::swap(slide->input, slide->output);
    slide->padding = slide->window - 1 - slide->padding;
  }
  return reverse;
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

void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                           const Tensor& weights, const Tensor& inputGradient) {
  const Convolution reverse = reversed(shape);
  const DomainBuffer filters = transformFilters(reverse, weights, WeightOrder::turned(shape));
  correlate(reverse, outputGradient, filtersIn(filters), {}, inputGradient);
}

void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                             const Tensor& outputGradient, const Tensor& weightGradient) {
  storeWeightGradient(shape, sumFilterGradient(shape, input, outputGradient),
                      WeightOrder::forward(shape), weightGradient);
}

/// Past that, the filters and their sums push each other out of the cache.
bool suitsBothGradients(const Convolution& shape, int64_t images) {
  constexpr int64_t kMostFilterFloats = 36 * 64 * 64;
  return suitsWeightGradient(shape, images) &&
         pairsOfPoints(shape) * shape.in.count * shape.out.count <= kMostFilterFloats;
}

/// The reverse convolution has the same filters' gradient, with `input` as its outputs' gradient.
void convolveBackward(const Convolution& shape, const Tensor& input, const Tensor& weights,
                      const Tensor& outputGradient, const Target& inputGradient,
                      const Tensor& weightGradient) {
  const Convolution reverse = reversed(shape);
  const WeightOrder order = WeightOrder::turned(shape);
  const DomainBuffer filters = transformFilters(reverse, weights, order);
  Alongside alongside{filtersIn(filters), {}, outputTiles(reverse, inputGradient.tensor)};
  if (inputGradient.write == Write::Add) alongside.finish.residual = alongside.to.images;
  storeWeightGradient(reverse, sumFilterGradient(reverse, outputGradient, input, &alongside), order,
                      weightGradient);
}

}  // namespace paddle::winograd
