#include "math/contiguous.h"
#include "math/cpu/matrix_product.h"
#include "math/cpu/onednn.h"
#include "math/cpu/plain_device.h"
#include "math/cpu/tiled_map.h"
#include "math/cpu/tuned_kernels.h"
#include "math/cpu/winograd.h"

namespace paddle {
namespace {

/// The plain device, with a tuned kernel for each primitive that is hot.
class CpuDevice final : public PlainDevice {
 public:
  CpuDevice() : PlainDevice("cpu", 0) {}

  int64_t preferredBlock(int64_t channels) const override {
    return onednn::preferredBlock(channels);
  }

  void map(const Program& program, const MapTask& task) override { mapInTiles(program, task); }

  void multiply(const Factor& left, const Factor& right, const Target& product) override {
    multiplyOnCpu(left, right, product);
  }

  void launch(const Launch& plain) override {
    Launch fastest = plain;
    if (const KernelRange tuned = tunedKernel(plain.kernel)) fastest.runOnHost = tuned;
    PlainDevice::launch(fastest);
  }

  void relayout(const Tensor& source, Channels from, Channels to, const Tensor& result) override {
    onednn::relayout(source, from, to, result);
  }

  void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
                const Epilogue& epilogue, const Tensor& output) override {
    const auto run = winograd::suits(shape, input.rows()) ? winograd::convolve : onednn::convolve;
    run(shape, input, weights, epilogue, output);
  }

  void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                             const Tensor& weights, const Tensor& inputGradient) override {
    const auto run = winograd::suits(shape, inputGradient.rows()) ? winograd::convolveBackwardInput
                                                                  : onednn::convolveBackwardInput;
    run(shape, outputGradient, weights, inputGradient);
  }

  void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                               const Tensor& outputGradient,
                               const Tensor& weightGradient) override {
    const auto run = winograd::suitsWeightGradient(shape, input.rows())
                         ? winograd::convolveBackwardWeights
                         : onednn::convolveBackwardWeights;
    run(shape, input, outputGradient, weightGradient);
  }

  void convolveBackward(const Convolution& shape, const Tensor& input, const Tensor& weights,
                        const Tensor& outputGradient, const Target& inputGradient,
                        const Target& weightGradient) override {
    if (!winograd::suitsBothGradients(shape, input.rows()) ||
        !inputGradient.tensor.isContiguous()) {
      return Device::convolveBackward(shape, input, weights, outputGradient, inputGradient,
                                      weightGradient);
    }
    produce(weightGradient, [&](const Tensor& result) {
      winograd::convolveBackward(shape, packed(input), packed(weights), packed(outputGradient),
                                 inputGradient, result);
    });
  }

  Tensor pool(const Pooling& shape, const Tensor& input, bool forBackward,
              const Tensor& output) override {
    if (!onednn::canPool(shape)) return PlainDevice::pool(shape, input, forBackward, output);
    return onednn::pool(shape, input, forBackward, output);
  }

  void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                    const Tensor& inputGradient) override {
    if (!onednn::canPool(shape)) {
      return PlainDevice::poolBackward(shape, winners, outputGradient, inputGradient);
    }
    onednn::poolBackward(shape, winners, outputGradient, inputGradient);
  }
};

}  // namespace

Device& cpu() {
  static Device& device = *new CpuDevice;  // never destroyed: tensors may outlive main
  return device;
}

}  // namespace paddle
