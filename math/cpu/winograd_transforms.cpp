#include "math/cpu/winograd_transforms.h"

#include <algorithm>

#include "math/cpu/winograd_matrices.h"

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "math/cpu/winograd_transforms.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace paddle::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);

/// A sum of multiples. Every loop here is unrolled, so the tests on factors cost nothing.
struct Sum {
  HWY_INLINE void add(double factor, V term) {
    if (factor == 0) return;
    const V scale = hn::Set(kFloats, static_cast<float>(factor));
    if (isEmpty) {
      value = factor == 1 ? term : hn::Mul(scale, term);
    } else {
      value = factor == 1 ? hn::Add(value, term) : hn::MulAdd(scale, term, value);
    }
    isEmpty = false;
  }

  V value;
  bool isEmpty = true;
};

/// One matrix, applied along one axis.
template <auto kMatrix>
struct Transform {
  static constexpr int kPoints = kMatrix.size();
  static constexpr int kSide = kMatrix[0].size();

  /// The terms of one row, from its last column down in steps.
  static HWY_INLINE V dot(int row, const V* pixels, int last, int step) {
    Sum sum{hn::Zero(kFloats)};
#pragma GCC unroll 8
    for (int i = last; i >= 0; i -= step) sum.add(kMatrix[row][i], pixels[i]);
    return sum.value;
  }

  static HWY_INLINE void expand(const V* pixels, V* points, int stride) {
    points[0] = dot(0, pixels, kSide - 1, 1);
#pragma GCC unroll 8
    for (int row = 1; row < kPoints - 1; row += 2) {
      const V even = dot(row, pixels, (kSide - 1) / 2 * 2, 2);
      const V odd = dot(row, pixels, kSide / 2 * 2 - 1, 2);
      points[row * stride] = hn::Add(even, odd);
      points[(row + 1) * stride] = hn::Sub(even, odd);
    }
    points[(kPoints - 1) * stride] = dot(kPoints - 1, pixels, kSide - 1, 1);
  }

  /// By the transpose.
  static HWY_INLINE void contract(const V* points, V* pixels, int stride) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide; ++i) {
      Sum sum{hn::Zero(kFloats)};
      sum.add(kMatrix[0][i], points[0]);
      sum.add(kMatrix[kPoints - 1][i], points[kPoints - 1]);
#pragma GCC unroll 8
      for (int row = 1; row < kPoints - 1; row += 2) {
        sum.add(kMatrix[row][i], i % 2 == 0 ? hn::Add(points[row], points[row + 1])
                                            : hn::Sub(points[row], points[row + 1]));
      }
      pixels[i * stride] = sum.value;
    }
  }
};

/// One vector of channels of one tile.
struct Patch {
  float* channel;  // in the image's first pixel
  int64_t corner;  // the offset from there of the tile's first pixel
  int64_t rowStride, pixelStride;
  unsigned rowsInside, columnsInside;  // a bit for each

  bool hasRow(int y) const { return (rowsInside >> y & 1) != 0; }
  bool hasColumn(int x) const { return (columnsInside >> x & 1) != 0; }
  float* at(int y, int x) const { return channel + (corner + y * rowStride + x * pixelStride); }

  /// Tiles walk memory in too many streams for the hardware to foresee. This fetches the rows that
  /// the tile below will add to a tile of `side` pixels.
  void prefetchBelow(int side) const {
#pragma GCC unroll 4
    for (int y = side; y < side + kTile; ++y) {
      for (int x = 0; x < kTile; x += 16 / kLanes) __builtin_prefetch(at(y, x));
    }
  }
};

HWY_INLINE unsigned insideBits(int64_t start, int64_t length) {
  const auto below = [](int64_t count) { return (1U << std::clamp<int64_t>(count, 0, 8)) - 1; };
  return below(length - start) & ~below(-start);
}

/// Calls `visit(patch, tile, channel)` for each vector of channels of each tile.
template <class Visit>
HWY_INLINE void forEachPatch(const Tiles& tiles, int64_t first, int64_t count, const Visit& visit) {
  const auto [channels, block] = tiles.channels;
  const int64_t pixels = tiles.height * tiles.width;
  int64_t across = first % tiles.across;
  int64_t down = first / tiles.across % tiles.down;
  float* image = tiles.images + first / tiles.across / tiles.down * channels * pixels;
  for (int64_t tile = 0; tile < count; ++tile) {
    const int64_t y = tiles.top + down * kTile;
    const int64_t x = tiles.left + across * kTile;
    Patch patch{nullptr, (y * tiles.width + x) * block, tiles.width * block,
                block,   insideBits(y, tiles.height),   insideBits(x, tiles.width)};
    for (int64_t group = 0; group < channels; group += block) {
      for (int64_t lane = 0; lane < block; lane += kLanes) {
        patch.channel = image + group * pixels + lane;
        visit(patch, tile, group + lane);
      }
    }
    if (++across < tiles.across) continue;
    across = 0;
    if (++down < tiles.down) continue;
    down = 0;
    image += channels * pixels;
  }
}

template <auto kMatrix>
HWY_FLATTEN void expandTiles(const Tiles& tiles, int64_t first, int64_t count, Domain domain) {
  using T = Transform<kMatrix>;
  forEachPatch(tiles, first, count, [domain](Patch patch, int64_t tile, int64_t channel) HWY_ATTR {
    patch.prefetchBelow(T::kSide);
    V half[T::kPoints * T::kSide];
    for (int y = 0; y < T::kSide; ++y) {
      V row[T::kSide];
      const unsigned inside = patch.hasRow(y) ? patch.columnsInside : 0;
#pragma GCC unroll 8
      for (int x = 0; x < T::kSide; ++x) {
        row[x] = (inside >> x & 1) != 0 ? hn::LoadU(kFloats, patch.at(y, x)) : hn::Zero(kFloats);
      }
      T::expand(row, half + y, T::kSide);
    }
    float* out = domain.at(0, tile) + channel;
    for (int x = 0; x < T::kPoints; ++x) {
      V column[T::kPoints];
      T::expand(half + x * T::kSide, column, 1);
#pragma GCC unroll 8
      for (int y = 0; y < T::kPoints; ++y, out += domain.pointStride)
        hn::StoreU(column[y], kFloats, out);
    }
  });
}

template <auto kMatrix>
HWY_FLATTEN void contractTiles(Domain domain, const Tiles& tiles, int64_t first, int64_t count,
                               Finish finish) {
  using T = Transform<kMatrix>;
  forEachPatch(tiles, first, count, [=](Patch patch, int64_t tile, int64_t channel) HWY_ATTR {
    patch.prefetchBelow(T::kSide);
    V half[T::kSide * T::kPoints];
    const float* in = domain.at(0, tile) + channel;
    for (int x = 0; x < T::kPoints; ++x) {
      V column[T::kPoints];
#pragma GCC unroll 8
      for (int y = 0; y < T::kPoints; ++y, in += domain.pointStride)
        column[y] = hn::LoadU(kFloats, in);
      T::contract(column, half + x, T::kPoints);
    }
    const V zero = hn::Zero(kFloats);
    const V ceiling = hn::Set(kFloats, finish.ceiling);
    const V bias = finish.bias != nullptr ? hn::LoadU(kFloats, finish.bias + channel) : zero;
    for (int y = 0; y < T::kSide && patch.hasRow(y); ++y) {
      V row[T::kSide];
      T::contract(half + y * T::kPoints, row, 1);
#pragma GCC unroll 8
      for (int x = 0; x < T::kSide; ++x) {
        if (!patch.hasColumn(x)) continue;
        float* place = patch.at(y, x);
        V value = hn::Add(row[x], bias);
        if (finish.residual != nullptr) {
          value = hn::Add(value, hn::LoadU(kFloats, finish.residual + (place - tiles.images)));
        }
        if (finish.relu) {
          value = hn::IfThenZeroElse(hn::Lt(value, zero), value);
          value = hn::IfThenElse(hn::Gt(value, ceiling), ceiling, value);
        }
        hn::StoreU(value, kFloats, place);
      }
    }
  });
}

template <int kWindow>
void expandFor(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain) {
  constexpr int kPoints = pointsFor(kWindow);
  switch (tiles.role) {
    case Role::Input:
      return expandTiles<inputMatrix<kPoints>()>(tiles, first, count, domain);
    case Role::Filter:
      return expandTiles<filterMatrix<kPoints, kWindow>()>(tiles, first, count, domain);
    case Role::Output:
      return expandTiles<powerMatrix<kPoints, kTile>()>(tiles, first, count, domain);
  }
}

template <int kWindow>
void contractFor(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                 const Finish& finish) {
  constexpr int kPoints = pointsFor(kWindow);
  if (tiles.role == Role::Filter) {
    contractTiles<filterMatrix<kPoints, kWindow>()>(domain, tiles, first, count, finish);
  } else {
    contractTiles<powerMatrix<kPoints, kTile>()>(domain, tiles, first, count, finish);
  }
}

void toDomain(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain) {
  (tiles.window == 3 ? expandFor<3> : expandFor<5>)(tiles, first, count, domain);
}

void fromDomain(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                const Finish& finish) {
  (tiles.window == 3 ? contractFor<3> : contractFor<5>)(domain, tiles, first, count, finish);
}

}  // namespace
}  // namespace paddle::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle::winograd {

HWY_EXPORT(toDomain);
HWY_EXPORT(fromDomain);

void toDomain(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain) {
  HWY_DYNAMIC_DISPATCH(toDomain)(tiles, first, count, domain);
}

void fromDomain(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                const Finish& finish) {
  HWY_DYNAMIC_DISPATCH(fromDomain)(domain, tiles, first, count, finish);
}

}  // namespace paddle::winograd
#endif
