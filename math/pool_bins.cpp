#include "math/pool_bins.h"

#include <glog/logging.h>

#include "math/launch.h"

namespace paddle {
namespace {

/// Launches a kernel for each of a plane's `height` lines.
template <class Kernel>
void launchOnLines(const Tensor& input, const Tensor& output, int64_t height,
                   const Kernel& kernel) {
  const BinnedPooling& shape = kernel.shape;
  CHECK(input.rows() == output.rows() && input.cols() == shape.inputSize() &&
        output.cols() == shape.outputSize());
  const int64_t lines = shape.in.count * height;
  launch(input.device(), input.rows() * lines, 8 * (input.cols() + 4 * output.cols()) / lines,
         kernel);
}

}  // namespace

Tensor poolAdaptively(const BinnedPooling& shape, const Tensor& input, const Tensor& output,
                      bool forBackward) {
  CHECK(shape.isAdaptive);
  Device& device = input.device();
  Tensor winners;
  if (forBackward && shape.kind == PoolKind::Max) {
    winners = Tensor::empty(device, output.shape(), DType::Int64);
  }
  launchOnLines(input, output, shape.y.output,
                PoolAdaptively{rowsOf(input, device), rowsOf(output, device),
                               device.data<int64_t>(winners), shape});
  return winners;
}

void poolAdaptivelyBackward(const BinnedPooling& shape, const Tensor& winners,
                            const Tensor& outputGradient, const Tensor& inputGradient) {
  Device& device = inputGradient.device();
  launchOnLines(
      inputGradient, outputGradient, shape.y.input,
      PoolAdaptivelyBackward{rowsOf(inputGradient, device), rowsOf(outputGradient, device),
                             device.data<int64_t>(winners), shape});
}

void locateMaxima(const BinnedPooling& shape, const Tensor& input, const Tensor& positions) {
  Device& device = input.device();
  launchOnLines(input, positions, shape.y.output,
                LocateMaxima{rowsOf(input, device), rowsOf(positions, device), shape});
}

}  // namespace paddle
