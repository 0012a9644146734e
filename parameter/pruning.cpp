#include "parameter/pruning.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "math/map.h"
#include "parameter/tensor_bytes.h"

namespace paddle {
namespace {

/// In float32, as PaddlePaddle v1 counted: a ratio of 0.6 keeps 7 of 20.
int64_t keptCount(int64_t size, double sparsityRatio) {
  const float kept = static_cast<float>(size) * (1 - static_cast<float>(sparsityRatio));
  return std::min(static_cast<int64_t>(kept), size);
}

/// The bits of a magnitude sort as it does, and give a NaN a place too.
uint32_t magnitudeOf(float value) { return std::bit_cast<uint32_t>(std::abs(value)); }

/// All larger magnitudes are kept, and so many of those that equal it.
struct Cut {
  uint32_t magnitude;
  int64_t ties;
};

/// Finds the magnitude half at a time, by counting, which needs no copy of the values.
Cut findCut(const Tensor& values, int64_t kept) {
  constexpr int kBits = 16;
  Cut cut{0, kept};
  for (const int shift : {kBits, 0}) {
    std::vector<int64_t> counts(1 << kBits);
    streamValues(values, [&](std::span<const float> piece) {
      for (const float value : piece) {
        const uint32_t digit = (magnitudeOf(value) - cut.magnitude) >> shift;
        if (digit < counts.size()) ++counts[digit];
      }
    });
    auto digit = static_cast<uint32_t>(counts.size() - 1);
    while (counts[digit] < cut.ties) cut.ties -= counts[digit--];
    cut.magnitude += digit << shift;
  }
  return cut;
}

}  // namespace

void prune(const Tensor& values, double sparsityRatio, const Tensor& mask) {
  static const Formula kMasked =
      Formula::of([](const Expr& value, const Expr& keep) { return ifPositive(keep, value, 0); });
  Cut cut = findCut(values, keptCount(values.size(), sparsityRatio));
  forEachPiece(values, [&](int64_t begin, int64_t end) {
    std::vector<float> piece = values.rowRange(begin, end).toVector<float>();
    for (float& value : piece) {
      const uint32_t magnitude = magnitudeOf(value);
      value = magnitude > cut.magnitude || (magnitude == cut.magnitude && cut.ties-- > 0) ? 1 : 0;
    }
    mask.rowRange(begin, end).copyFrom(Tensor::borrow(piece.data(), {std::ssize(piece)}));
  });
  map(kMasked, {values, mask}, {values});
}

}  // namespace paddle
