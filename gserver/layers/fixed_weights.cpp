#include "gserver/layers/fixed_weights.h"

#include <mutex>

namespace paddle {
namespace {

// With more rows, packing anew is a small part of a product, and a second copy does not pay.
constexpr int64_t kMostThinRows = 48;

}  // namespace

void FixedWeights::add(const Tensor& weights) {
  if (!weights || &weights.device() != &cpu()) return;
  const std::unique_lock lock(mutex_);
  weights_.emplace(weights.address(), weights);
}

bool FixedWeights::holds(const Tensor& weights) const {
  const std::shared_lock lock(mutex_);
  return weights_.contains(weights.address());
}

void FixedWeights::clear() {
  matrices_.clear();
  convolutions_.clear();
}

template <class Packed, class Make>
const Packed& FixedWeights::remembered(std::map<Key, std::unique_ptr<Packed>>& all, const Key& key,
                                       const Make& make) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = all.find(key); found != all.end()) return *found->second;
  }
  std::unique_ptr<Packed> made = make();
  const std::unique_lock lock(mutex_);
  return *all.try_emplace(key, std::move(made)).first->second;
}

void FixedWeights::multiply(const Tensor& rows, const Factor& weights, const Target& product) {
  if (rows.rows() > kMostThinRows || !holds(weights.matrix)) {
    return WeightProducts::multiply(rows, weights, product);
  }
  const Key key{reinterpret_cast<intptr_t>(weights.matrix.address()), weights.rows(),
                weights.cols(), weights.isTransposed ? 1 : 0};
  remembered(matrices_, key, [&] {
    return std::make_unique<PackedMatrix>(weights);
  }).multiplyFrom(rows, product);
}

const PackedConvolution& FixedWeights::convolution(
    const Key& key, const std::function<std::unique_ptr<PackedConvolution>()>& make) {
  return remembered(convolutions_, key, make);
}

}  // namespace paddle
