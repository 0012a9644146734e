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
};

HWY_INLINE unsigned insideBits(int64_t start, int64_t length) {
  const auto below = [](int64_t count) { return (1U << std::clamp<int64_t>(count, 0, 8)) - 1; };
  return below(length - start) & ~below(-start);
}

/// Calls `visit(patch, tile, channel)` for each vector of channels of each tile.
template <class Visit>
HWY_INLINE void forEachPatch(const Tiles& tiles, int64_t first, int64_t count, Lookahead* ahead,
                             const Visit& visit) {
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
        if (ahead != nullptr) ahead->askFor(kLanes / 2);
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
HWY_FLATTEN void expandTiles(const Tiles& tiles, int64_t first, int64_t count, Domain domain,
                             Lookahead* ahead) {
  using T = Transform<kMatrix>;
  forEachPatch(
      tiles, first, count, ahead, [domain](Patch patch, int64_t tile, int64_t channel) HWY_ATTR {
        V half[T::kPoints * T::kSide];
        for (int y = 0; y < T::kSide; ++y) {
          V row[T::kSide];
          const unsigned inside = patch.hasRow(y) ? patch.columnsInside : 0;
#pragma GCC unroll 8
          for (int x = 0; x < T::kSide; ++x) {
            row[x] =
                (inside >> x & 1) != 0 ? hn::LoadU(kFloats, patch.at(y, x)) : hn::Zero(kFloats);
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
                               Finish finish, Lookahead* ahead) {
  using T = Transform<kMatrix>;
  forEachPatch(
      tiles, first, count, ahead, [=](Patch patch, int64_t tile, int64_t channel) HWY_ATTR {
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
void expandFor(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain,
               Lookahead* ahead) {
  constexpr int kPoints = pointsFor(kWindow);
  switch (tiles.role) {
    case Role::Input:
      return expandTiles<inputMatrix<kPoints>()>(tiles, first, count, domain, ahead);
    case Role::Filter:
      return expandTiles<filterMatrix<kPoints, kWindow>()>(tiles, first, count, domain, ahead);
    case Role::Output:
      return expandTiles<powerMatrix<kPoints, kTile>()>(tiles, first, count, domain, ahead);
  }
}

template <int kWindow>
void contractFor(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                 const Finish& finish, Lookahead* ahead) {
  constexpr int kPoints = pointsFor(kWindow);
  if (tiles.role == Role::Filter) {
    contractTiles<filterMatrix<kPoints, kWindow>()>(domain, tiles, first, count, finish, ahead);
  } else {
    contractTiles<powerMatrix<kPoints, kTile>()>(domain, tiles, first, count, finish, ahead);
  }
}

void toDomain(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain,
              Lookahead* ahead) {
  (tiles.window == 3 ? expandFor<3> : expandFor<5>)(tiles, first, count, domain, ahead);
}

void fromDomain(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                const Finish& finish, Lookahead* ahead) {
  (tiles.window == 3 ? contractFor<3> : contractFor<5>)(domain, tiles, first, count, finish, ahead);
}

}  // namespace
}  // namespace paddle::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle::winograd {

HWY_EXPORT(toDomain);
HWY_EXPORT(fromDomain);

void toDomain(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain,
              Lookahead* ahead) {
  HWY_DYNAMIC_DISPATCH(toDomain)(tiles, first, count, domain, ahead);
}

void fromDomain(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                const Finish& finish, Lookahead* ahead) {
  HWY_DYNAMIC_DISPATCH(fromDomain)(domain, tiles, first, count, finish, ahead);
}

}  // namespace paddle::winograd
#endif
