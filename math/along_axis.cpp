#include "math/along_axis.h"

#include <glog/logging.h>

#include <numeric>

#include "math/kernels/along_axis.h"
#include "math/launch.h"

namespace paddle {
namespace {

int64_t placesAfter(int axis, const Shape& shape) {
  int64_t product = 1;
  while (++axis < shape.rank()) product *= shape[axis];
  return product;
}

template <class T, class Total>
void launchRunningSums(const Tensor& tensor, int axis, bool runsBackwards, const Tensor& result) {
  Device& device = tensor.device();
  const int64_t length = tensor.shape()[axis];
  launch(device, tensor.size() / length, 2 * length,
         RunningSums<T, Total>{device.data<T>(tensor), device.data<T>(result), length,
                               placesAfter(axis, tensor.shape()), runsBackwards});
}

}  // namespace

Taps Taps::transposed() const {
  Taps other{fromLength, toLength, all};
  for (Tap& tap : other.all) std::swap(tap.to, tap.from);
  return other;
}

Tensor sumTaps(const Tensor& tensor, int axis, const Taps& taps) {
  const Shape& shape = tensor.shape();
  CHECK(tensor.isContiguous() && shape[axis] == taps.fromLength);
  Device& device = tensor.device();
  std::vector<int64_t> lengths(shape.rank());
  for (int i = 0; i < shape.rank(); ++i) lengths[i] = i == axis ? taps.toLength : shape[i];
  if (tensor.size() == 0 || taps.all.empty()) return Tensor::zeros(device, Shape(lengths));

  std::vector<int64_t> starts(taps.toLength + 1);
  for (const Taps::Tap& tap : taps.all) ++starts[tap.to + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> next = starts;
  std::vector<int64_t> places(taps.all.size());
  std::vector<float> weights(taps.all.size());
  for (const Taps::Tap& tap : taps.all) {
    places[next[tap.to]] = tap.from;
    weights[next[tap.to]++] = tap.weight;
  }
  const Tensor startsThere = Tensor::of(starts).to(device);
  const Tensor placesThere = Tensor::of(places).to(device);
  const Tensor weightsThere = Tensor::of(weights).to(device);

  Tensor result = Tensor::empty(device, Shape(lengths));
  const int64_t inner = placesAfter(axis, shape);
  launch(device, tensor.size() / (taps.fromLength * inner), 2 * std::ssize(places) * inner,
         SumTaps{device.data<float>(tensor), device.data<float>(result),
                 device.data<int64_t>(startsThere), device.data<int64_t>(placesThere),
                 device.data<float>(weightsThere), taps.fromLength, taps.toLength, inner});
  return result;
}

Tensor runningSums(const Tensor& tensor, int axis, bool runsBackwards) {
  CHECK(tensor.isContiguous());
  Tensor result = Tensor::empty(tensor.device(), tensor.shape(), tensor.type());
  if (tensor.size() == 0) return result;
  if (tensor.type() == DType::Int64) {
    launchRunningSums<int64_t, uint64_t>(tensor, axis, runsBackwards, result);
  } else {
    launchRunningSums<float, double>(tensor, axis, runsBackwards, result);
  }
  return result;
}

}  // namespace paddle
