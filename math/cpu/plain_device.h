#pragma once

#include "math/device.h"

namespace paddle {

/// Every primitive in its plain form: a loop over the element functions of math/kernels/, which a
/// GPU runs too. It is the oracle for the tuned kernels, and serves where nothing is hot.
class PlainDevice : public Device {
 public:
  /// `addressMask` is XORed into the addresses that tensors hold, which can hide them from the
  /// host.
  PlainDevice(std::string_view name, uintptr_t addressMask);

  std::string_view name() const override { return name_; }
  Arena& arena() override { return arena_; }
  int64_t preferredBlock(int64_t channels) const override { return channels; }

  void copy(const Tensor& source, const Tensor& destination) override;
  void map(const Program& program, const MapTask& task) override;
  void fillUniform(const Tensor& tensor, const Random& random) override;
  void multiply(const Factor& left, const Factor& right, const Target& product) override;

  void checkIds(const Tensor& ids, int64_t least, int64_t most) override;
  void launch(const Launch& launch) override;

  void relayout(const Tensor& source, Channels from, Channels to, const Tensor& result) override;
  void convolve(const Convolution& shape, const Tensor& input, const Tensor& weights,
                const Epilogue& epilogue, const Tensor& output) override;
  void convolveBackwardInput(const Convolution& shape, const Tensor& outputGradient,
                             const Tensor& weights, const Tensor& inputGradient) override;
  void convolveBackwardWeights(const Convolution& shape, const Tensor& input,
                               const Tensor& outputGradient, const Tensor& weightGradient) override;
  Tensor pool(const Pooling& shape, const Tensor& input, bool forBackward,
              const Tensor& output) override;
  void poolBackward(const Pooling& shape, const Tensor& winners, const Tensor& outputGradient,
                    const Tensor& inputGradient) override;

 protected:
  void* kernelAddress(const Tensor& tensor) const override;

 private:
  void* masked(void* address) const;

  std::string_view name_;
  uintptr_t addressMask_;
  Arena arena_;
};

}  // namespace paddle
