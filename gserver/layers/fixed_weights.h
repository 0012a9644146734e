#pragma once

#include <functional>
#include <map>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "gserver/layers/weight_products.h"
#include "math/packed_convolution.h"
#include "math/packed_matrix.h"

namespace paddle {

/// The weights of a model that only predicts, each packed once for its kernel. The networks of
/// many threads may share one.
class FixedWeights final : public WeightProducts {
 public:
  /// Promises that these values change only just before a `clear`. It ignores other devices'.
  void add(const Tensor& weights);
  bool holds(const Tensor& weights) const;
  /// Not while any thread computes with it.
  void clear();

  void multiply(const Tensor& rows, const Factor& weights, const Target& product) override;

  /// The convolution that `make` gave when this key was new. The key must tell all it depends on.
  using Key = std::vector<int64_t>;
  const PackedConvolution& convolution(
      const Key& key, const std::function<std::unique_ptr<PackedConvolution>()>& make);

 private:
  template <class Packed, class Make>
  const Packed& remembered(std::map<Key, std::unique_ptr<Packed>>& all, const Key& key,
                           const Make& make);

  mutable std::shared_mutex mutex_;
  std::map<void*, Tensor> weights_;  // held, so that no other tensor gets their addresses
  std::map<Key, std::unique_ptr<PackedMatrix>> matrices_;
  std::map<Key, std::unique_ptr<PackedConvolution>> convolutions_;
};

}  // namespace paddle
