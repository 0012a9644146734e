#include "parameter/pruning.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace paddle {
namespace {

/// In float32, as PaddlePaddle v1 counted: a ratio of 0.6 keeps 7 of 20.
int64_t keptCount(int64_t size, double sparsityRatio) {
  const float kept = static_cast<float>(size) * (1 - static_cast<float>(sparsityRatio));
  return std::min(static_cast<int64_t>(kept), size);
}

}  // namespace

void prune(const Tensor& values, double sparsityRatio, const Tensor& mask) {
  std::vector<float> weights = values.toVector<float>();
  std::vector<int64_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  // The bits of a magnitude sort as it does, and give a NaN a place too.
  const auto rank = [&](int64_t i) {
    return std::pair(-std::bit_cast<int32_t>(std::abs(weights[i])), i);
  };
  const auto firstPruned = order.begin() + keptCount(values.size(), sparsityRatio);
  std::ranges::nth_element(order, firstPruned, {}, rank);

  std::vector<float> keep(weights.size(), 1);
  for (const int64_t i : std::span(firstPruned, order.end())) weights[i] = keep[i] = 0;
  values.copyFrom(Tensor::borrow(weights.data(), values.shape()));
  mask.copyFrom(Tensor::borrow(keep.data(), values.shape()));
}

}  // namespace paddle
