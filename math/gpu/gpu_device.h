#pragma once

#include <atomic>
#include <set>
#include <string>
#include <typeindex>
#include <unordered_map>

#include "math/device.h"
#include "math/gpu.h"
#include "math/gpu/command_queue.h"

namespace paddle::gpu {

/// A GPU. It turns each primitive into commands for its back end, which is CUDA or a simulation, so
/// all that is decided here is tested without a GPU. Work is done in the order in which it is
/// given, which is why a block of memory can serve again as soon as the host lets go of it.
class GpuDevice final : public Device {
 public:
  /// `addressMask` is XORed into the addresses that tensors hold.
  GpuDevice(std::string name, std::unique_ptr<Backend> backend, uintptr_t addressMask);

  void setOptions(const GpuOptions& options);
  CommandQueue::Counts replayCounts() { return queue_.counts(); }
  bool hasKernel(const std::type_info& kernel) const { return kernels_.contains(kernel); }

  std::string_view name() const override { return name_; }
  Arena& arena() override { return arena_; }
  int64_t preferredBlock(int64_t /*channels*/) const override { return 1; }
  bool isGpu() const override { return true; }

  void wait() override;
  void replay(const std::function<void()>& work) override;
  void launch(const Launch& launch) override;
  void checkIds(const Tensor& ids, int64_t least, int64_t most) override;
  void fillUniform(const Tensor& tensor, const Random& random) override;
  void multiply(const Factor& left, const Factor& right, const Target& product) override;
  void sortByUpperHalf(const Tensor& keys, const Tensor& sorted) override;

  // copies.cpp
  void copy(const Tensor& source, const Tensor& destination) override;
  Tensor fetchAhead(const Tensor& onHost) override;
  void sumAcross(std::span<const Tensor> tensors) override;

  // map_passes.cpp
  void map(const Program& program, const MapTask& task) override;

  // images.cpp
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
  Arena arenaOf(Memory kind, const std::string& place);
  void* masked(void* address) const;
  Tensor scratch(int64_t bytes) { return Tensor::empty(*this, {bytes}, DType::Bool); }

  int64_t numberOfPlace(const std::string& trace);
  void noteSender(GpuDevice& peer);
  void reportIdFault();
  void reportOwnIdFault();

  std::shared_ptr<void> pinnedCopyOf(const Tensor& onHost);
  void copyWithin(const Tensor& source, const Tensor& destination);
  void copyFromPeer(const Tensor& source, const Tensor& destination);
  void upload(const Tensor& onHost, const Tensor& destination);
  void download(const Tensor& source, const Tensor& onHost);

  void solveFor(Unknown unknown, const Convolution& shape, const Tensor& input,
                const Tensor& weights, const Tensor& output);
  void runConvolution(const ConvolutionProblem& problem, const Tensor& input, const Tensor& weights,
                      const Tensor& output);

  std::string name_;
  uintptr_t addressMask_;
  CommandQueue queue_;
  std::unordered_map<std::type_index, const CompiledKernel*> kernels_;
  Arena arena_, incoming_, pinned_;
  std::atomic<Rounding> rounding_ = Rounding::None;

  Tensor fault_;  // an IdFault
  std::atomic<bool> hasNewChecks_ = false;
  std::mutex placesMutex_;
  std::unordered_map<std::string, int64_t> places_;  // the layer stack traces of the checks
  std::mutex sendersMutex_;
  std::set<GpuDevice*> senders_;  // those whose values have come here since the last wait
};

}  // namespace paddle::gpu
