#include "math/cpu/winograd_filters.h"

#include "math/cpu/threads.h"
#include "math/cpu/vector_loops.h"
#include "math/device.h"

namespace paddle::winograd {
namespace {

/// The filters as one tile for each input channel, with the output channels last.
Tiles filterTiles(const Convolution& shape, const Tensor& filters) {
  return {Role::Filter,
          int(shape.x.window),
          cpu().data<float>(filters),
          {shape.out.count, shape.out.count},
          shape.y.window,
          shape.x.window};
}

/// Calls `visit(index in filterTiles, index in the weights)` for a range of input channels.
template <class Visit>
void forEachWeight(const Convolution& shape, WeightOrder order, int64_t begin, int64_t end,
                   const Visit& visit) {
  const int64_t taps = shape.y.window * shape.x.window;
  const int64_t outputs = shape.out.count;
  for (int64_t input = begin; input < end; ++input) {
    for (int64_t output = 0; output < outputs; ++output) {
      const int64_t stored = order.first + output * order.outputStride + input * order.inputStride;
      for (int64_t tap = 0; tap < taps; ++tap) {
        visit((input * taps + tap) * outputs + output, stored + tap * order.tapStride);
      }
    }
  }
}

int threadsForFilters(const Convolution& shape) { return threadsFor(8 * shape.weightCount()); }

}  // namespace

DomainBuffer::DomainBuffer(int64_t floats, int64_t pointStride, int64_t tileStride)
    : Domain{nullptr, pointStride, tileStride}, memory(Tensor::empty(cpu(), {floats})) {
  values = cpu().data<float>(memory);
}

WeightOrder WeightOrder::forward(const Convolution& shape) {
  const int64_t taps = shape.y.window * shape.x.window;
  return {0, shape.in.count * taps, taps, 1};
}

WeightOrder WeightOrder::turned(const Convolution& shape) {
  const WeightOrder stored = forward(shape);
  return {stored.inputStride - 1, stored.inputStride, stored.outputStride, -1};
}

/// A point's matrix is compact, since the products read it many times.
DomainBuffer filterBuffer(const Convolution& shape) {
  const int64_t filters = shape.out.count;
  const int64_t rowStride = filters < 8 * kFloatsPerLine ? filters : spacious(filters);
  const int64_t pointStride = spacious(shape.in.count * rowStride);
  return {pairsOfPoints(shape) * pointStride, pointStride, rowStride};
}

DomainBuffer transformFilters(const Convolution& shape, const Tensor& weights, WeightOrder order) {
  DomainBuffer domain = filterBuffer(shape);
  const Tensor reordered = Tensor::empty(cpu(), {weights.size()});
  const Tiles tiles = filterTiles(shape, reordered);
  const auto* stored = cpu().data<float>(weights);
  parallelFor(shape.in.count, threadsForFilters(shape), [&](int, int64_t begin, int64_t end) {
    forEachWeight(shape, order, begin, end,
                  [&](int64_t to, int64_t from) { tiles.images[to] = stored[from]; });
    toDomain(tiles, begin, end - begin, domain.fromTile(begin));
  });
  return domain;
}

Tensor gradientOfTaps(const Convolution& shape, const Domain& gradient) {
  Tensor taps = Tensor::empty(cpu(), {shape.weightCount()});
  fromDomain(gradient, filterTiles(shape, taps), 0, shape.in.count, {});
  return taps;
}

void storeWeightGradient(const Convolution& shape, std::span<const Tensor> parts, WeightOrder order,
                         const Tensor& weightGradient) {
  const int64_t each = shape.weightCount() / shape.in.count;
  auto* total = cpu().data<float>(parts.front());
  auto* stored = cpu().data<float>(weightGradient);
  parallelFor(shape.in.count, threadsForFilters(shape), [&](int, int64_t begin, int64_t end) {
    for (const Tensor& part : parts.subspan(1)) {
      addInto(total + begin * each, cpu().data<float>(part) + begin * each,
              static_cast<int>((end - begin) * each));
    }
    forEachWeight(shape, order, begin, end,
                  [&](int64_t from, int64_t to) { stored[to] = total[from]; });
  });
}

}  // namespace paddle::winograd
