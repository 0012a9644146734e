#pragma once

// Large tensors are read and written a piece at a time, so that they need no second copy.

#include <algorithm>
#include <bit>
#include <span>

#include "math/tensor.h"

namespace paddle {

static_assert(std::endian::native == std::endian::little, "our files are little-endian");

/// Calls `visit(begin, end)` for ranges of the tensor's rows, in order.
template <class Visitor>
void forEachPiece(const Tensor& tensor, Visitor&& visit) {
  constexpr int64_t kFloatsPerPiece = 1 << 16;
  const int64_t rowsPerPiece = kFloatsPerPiece / std::max<int64_t>(tensor.cols(), 1) + 1;
  for (int64_t begin = 0; begin < tensor.rows(); begin += rowsPerPiece) {
    visit(begin, std::min(begin + rowsPerPiece, tensor.rows()));
  }
}

/// The same values, with rows that are as short as their layout allows.
inline Tensor inShortRows(const Tensor& tensor) {
  return tensor.isContiguous() ? tensor.reshaped({tensor.size()}) : tensor;
}

/// Hands `consume` all values of a float tensor on any device, in order, as spans.
template <class Consumer>
void streamValues(const Tensor& tensor, Consumer&& consume) {
  const Tensor source = inShortRows(tensor);
  forEachPiece(source, [&](int64_t begin, int64_t end) {
    const std::vector<float> piece = source.rowRange(begin, end).toVector<float>();
    consume(std::span(piece));
  });
}

template <class Consumer>
void streamBytes(const Tensor& tensor, Consumer&& consume) {
  streamValues(tensor, [&](std::span<const float> piece) { consume(std::as_bytes(piece)); });
}

/// The reverse: `produce(first, values)` fills a span with the values from number `first` on.
template <class Producer>
void fillInPieces(const Tensor& tensor, Producer&& produce) {
  const Tensor destination = inShortRows(tensor);
  std::vector<float> values;
  forEachPiece(destination, [&](int64_t begin, int64_t end) {
    const Tensor piece = destination.rowRange(begin, end);
    values.resize(piece.size());
    produce(begin * piece.cols(), std::span(values));
    piece.copyFrom(Tensor::borrow(values.data(), piece.shape()));
  });
}

}  // namespace paddle
