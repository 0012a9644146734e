#include "math/device.h"

#include <algorithm>

#include "math/launch.h"

namespace paddle {

void Device::convolveBackward(const Convolution& shape, const Tensor& input, const Tensor& weights,
                              const Tensor& outputGradient, const Target& inputGradient,
                              const Target& weightGradient) {
  paddle::convolveBackwardWeights(shape, input, outputGradient, weightGradient);
  paddle::convolveBackwardInput(shape, outputGradient, weights, inputGradient);
}

void Device::sumAcross(std::span<const Tensor> tensors) {
  const Tensor& sum = tensors.front();
  for (const Tensor& other : tensors.subspan(1)) {
    paddle::copy(other.to(cpu()).to(*this), addTo(sum));
  }
  for (const Tensor& other : tensors.subspan(1)) other.copyFrom(sum.to(cpu()));
}

void Device::sortByUpperHalf(const Tensor& keys, const Tensor& sorted) {
  std::vector<int64_t> values = keys.toVector<int64_t>();
  std::ranges::stable_sort(values, {}, [](uint64_t key) { return key >> 32; });
  sorted.copyFrom(Tensor::of(values));
}

std::vector<const std::type_info*>& launchedKernels() {
  static std::vector<const std::type_info*> all;
  return all;
}

}  // namespace paddle
