#pragma once

#include <map>

#include "math/cuda/convolutions.h"
#include "math/gpu/backend.h"

namespace paddle::cuda {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

/// One GPU, with a stream for work and another for inputs. Each method makes it the calling
/// thread's current one.
class CudaBackend final : public gpu::Backend {
 public:
  explicit CudaBackend(int number);

  std::span<const gpu::CompiledKernel> kernels() const override { return kernels_; }

  int64_t memoryBytes() const override { return memoryBytes_; }
  void* allocate(gpu::Memory kind, int64_t bytes) override;
  void release(gpu::Memory kind, void* block) override;

  void transfer(void* to, const void* from, int64_t bytes) override;
  void sendAhead(void* incoming, const void* pinned, int64_t bytes) override;
  void copyFromPeer(void* to, gpu::Backend& peer, const void* from, int64_t bytes) override;
  std::unique_ptr<gpu::Fence> fence() override;

  std::optional<int64_t> workspaceToConvolve(const gpu::ConvolutionProblem& problem) override;
  int64_t workspaceToSort(int64_t count) override;

  void run(const gpu::Command& command) override;
  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command> commands) override;

  void sumAcross(std::span<const Summand> summands, int64_t count) override;

 private:
  class Graph;
  using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

  void select() const { check(cudaSetDevice(number_), "use the GPU"); }
  /// Makes the work that is queued later wait for what the other has queued now.
  void follow(CudaBackend& other);
  cudaStream_t streamFor(gpu::Memory kind) const;

  void start(const gpu::KernelCall& call);
  void start(const gpu::ProductCall& call);
  void start(const gpu::ConvolutionCall& call) { convolutions_->run(call); }
  void start(const gpu::SortCall& call);

  int number_;
  int64_t memoryBytes_ = 0;
  std::vector<gpu::CompiledKernel> kernels_;
  Stream work_, inputs_;
  Event inputSent_;
  Owned<void*, cudaFree> productWorkspace_;
  Owned<cublasHandle_t, cublasDestroy_v2> products_;
  std::optional<Convolutions> convolutions_;  // cuDNN is slow to start, and many models have none
  std::map<std::vector<int>, std::vector<ncclComm_t>> communicators_;  // by their GPUs
};

/// What starts a kernel, in a stream or a graph. It points into `call`.
class KernelParameters : public cudaKernelNodeParams {
 public:
  explicit KernelParameters(const gpu::KernelCall& call);
  KernelParameters(const KernelParameters&) = delete;

 private:
  void* arguments_[2];
};

}  // namespace paddle::cuda
