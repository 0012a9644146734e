#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "math/tensor.h"

namespace paddle {

static_assert(std::endian::native == std::endian::little, "our files are little-endian");

/// Hands `consume` the bytes of a float tensor on any device, in order. They come a piece at a
/// time, so that saving a large model needs no room for a second copy.
template <class Consumer>
void streamBytes(const Tensor& tensor, Consumer&& consume) {
  constexpr int64_t kFloatsPerPiece = 1 << 16;
  const Tensor source = tensor.isContiguous() ? tensor.reshaped({tensor.size()}) : tensor;
  const int64_t rowsPerPiece = kFloatsPerPiece / std::max<int64_t>(source.cols(), 1) + 1;
  for (int64_t begin = 0; begin < source.rows(); begin += rowsPerPiece) {
    const int64_t end = std::min(begin + rowsPerPiece, source.rows());
    const std::vector<float> piece = source.rowRange(begin, end).toVector<float>();
    consume(std::as_bytes(std::span(piece)));
  }
}

}  // namespace paddle
