#pragma once

#include "math/tensor.h"

namespace paddle {

/// A sum of gradients that starts at zero without being zeroed: the first contribution overwrites.
class Gradient {
 public:
  Gradient() = default;
  /// The memory is allocated when it is first needed.
  Gradient(Device& device, const Shape& shape) : device_(&device), shape_(shape) {}
  /// Sums into `storage`, whose present values do not count.
  explicit Gradient(Tensor storage)
      : device_(&storage.device()), shape_(storage.shape()), sum_(std::move(storage)) {}

  bool hasContributions() const { return written_; }
  bool hasMemory() const { return static_cast<bool>(sum_); }

  /// Where to put the next contribution, which must cover every element.
  Target next();
  void add(const Tensor& contribution);

  /// The sum so far. A caller may add to it in place.
  const Tensor& sum();
  /// Hands the sum over and leaves this gradient at zero, without memory.
  Tensor take();
  /// Back to zero; costs nothing.
  void clear() { written_ = false; }

 private:
  Device* device_ = nullptr;
  Shape shape_;
  Tensor sum_;
  bool written_ = false;
};

}  // namespace paddle
