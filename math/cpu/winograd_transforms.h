#pragma once

// Moves tiles of images into Winograd's domain and back, a vector of channels at a time.

#include <cstdint>
#include <limits>

#include "math/cpu/lookahead.h"
#include "math/kernels/channels.h"

namespace paddle::winograd {

/// Which matrix applies; it decides how many pixels a tile has.
enum class Role { Input, Filter, Output };

/// Images cut into tiles, which are numbered through the batch. What lies outside an image is
/// read as zero and is not written. The channel block is a multiple of `vectorLanes()`.
struct Tiles {
  Role role;
  int window;
  float* images;
  Channels channels;
  int64_t height, width;
  int64_t down = 1, across = 1;  ///< tiles in an image
  int64_t top = 0, left = 0;     ///< where the first one starts
};

/// Transformed tiles: for each pair of points, a matrix of tiles by channels.
struct Domain {
  float* values;
  int64_t pointStride;
  int64_t tileStride;

  float* at(int64_t point, int64_t tile = 0) const {
    return values + point * pointStride + tile * tileStride;
  }
  Domain fromTile(int64_t tile) const { return {at(0, tile), pointStride, tileStride}; }
};

/// What is done to each output on its way back into an image.
struct Finish {
  const float* bias = nullptr;
  bool relu = false;
  const float* residual = nullptr;                         ///< laid out as the images are
  float ceiling = std::numeric_limits<float>::infinity();  ///< of the ReLU
};

/// Both handle the tiles from `first` on, which are the domain's rows from 0.
void toDomain(const Tiles& tiles, int64_t first, int64_t count, const Domain& domain,
              Lookahead* ahead = nullptr);
/// Applies the transposed matrix of the Filter or Output role.
void fromDomain(const Domain& domain, const Tiles& tiles, int64_t first, int64_t count,
                const Finish& finish, Lookahead* ahead = nullptr);

}  // namespace paddle::winograd
