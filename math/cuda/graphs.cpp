// A recording is a CUDA graph, captured from the work stream.

#include "math/cuda/cuda_backend.h"
#include "utils/logging.h"

namespace paddle::cuda {

class CudaBackend::Graph final : public gpu::Recording {
 public:
  Graph(CudaBackend& backend, std::span<const gpu::Command> commands) : backend_(backend) {
    backend.select();
    // Relaxed, so that other threads may go on using other GPUs.
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), kRecord);
    try {
      for (const gpu::Command& command : commands) {
        backend.run(command);
        nodes_.push_back(std::holds_alternative<gpu::KernelCall>(command) ? latestNode() : nullptr);
      }
    } catch (const Error&) {
      endCapture();
      cudaGetLastError();
      throw;
    }
    check(endCapture(), kRecord);
    executable_ =
        make<decltype(executable_)>(kRecord, cudaGraphInstantiateWithFlags, graph_.get(), 0);
  }

  void update(size_t place, const gpu::KernelCall& call) override {
    backend_.select();
    const KernelParameters parameters(call);
    check(cudaGraphExecKernelNodeSetParams(executable_.get(), nodes_[place], &parameters),
          "update a graph");
  }

  void run() override {
    backend_.select();
    check(cudaGraphLaunch(executable_.get(), stream()), "start a graph");
  }

 private:
  static constexpr const char* kRecord = "record a graph";

  cudaStream_t stream() const { return backend_.work_.get(); }

  /// The node that the next one would depend on.
  cudaGraphNode_t latestNode() const {
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* nodes = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    check(cudaStreamGetCaptureInfo(stream(), &status, nullptr, nullptr, &nodes, &edges, &count),
          kRecord);
    require(status == cudaStreamCaptureStatusActive && count == 1, "CUDA cannot {}", kRecord);
    return *nodes;
  }

  cudaError_t endCapture() {
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream(), &graph);
    graph_.reset(graph);
    return status;
  }

  CudaBackend& backend_;
  Owned<cudaGraph_t, cudaGraphDestroy> graph_;  // its nodes name those of the executable
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
  std::vector<cudaGraphNode_t> nodes_;  // for each command that is a kernel
};

std::unique_ptr<gpu::Recording> CudaBackend::record(std::span<const gpu::Command> commands) {
  try {
    return std::make_unique<Graph>(*this, commands);
  } catch (const Error& error) {
    warnOnce(fmt::format("{}; its kernels are started one by one instead", error.what()));
    return nullptr;
  }
}

}  // namespace paddle::cuda
