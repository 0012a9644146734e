#include "math/cuda/cuda_backend.h"

#include <algorithm>

#include "math/cuda/kernels.h"

namespace paddle::cuda {
namespace {

using gpu::Memory;

constexpr int kLeastMajorCapability = 8;
constexpr size_t kProductWorkspaceBytes = 32 << 20;  // what cuBLAS asks for on Hopper

Event newEvent() {
  return make<Event>("make an event", cudaEventCreateWithFlags, cudaEventDisableTiming);
}

class EventFence final : public gpu::Fence {
 public:
  explicit EventFence(cudaStream_t stream) : event_(newEvent()) {
    check(cudaEventRecord(event_.get(), stream), "queue an event");
  }

  bool isPassed() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) {
      cudaGetLastError();  // or CUB would take it for its own
      return false;
    }
    check(status, "finish its work");
    return true;
  }

  void wait() override { check(cudaEventSynchronize(event_.get()), "finish its work"); }

 private:
  Event event_;
};

cublasComputeType_t computeTypeFor(gpu::Rounding rounding) {
  if (rounding == gpu::Rounding::BFloat16) return CUBLAS_COMPUTE_32F_FAST_16BF;
  return rounding == gpu::Rounding::Tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// NCCL may write straight into the tensors of another GPU of the same process.
void openPoolsToEachOther(const std::vector<int>& numbers) {
  for (const int owner : numbers) {
    cudaMemPool_t pool = nullptr;
    check(cudaDeviceGetDefaultMemPool(&pool, owner), "find a GPU's memory");
    for (const int peer : numbers) {
      int canReach = 0;
      if (peer != owner) check(cudaDeviceCanAccessPeer(&canReach, peer, owner), "join two GPUs");
      cudaMemAccessDesc access{};
      access.location.type = cudaMemLocationTypeDevice;
      access.location.id = peer;
      access.flags = cudaMemAccessFlagsProtReadWrite;
      if (canReach != 0) check(cudaMemPoolSetAccess(pool, &access, 1), "join two GPUs");
    }
  }
}

int countGpus() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "find its driver");
  require(driver != 0, "there is no GPU to use: NVIDIA's driver (libcuda.so.1) is not installed");
  require(driver / 1000 >= CUDART_VERSION / 1000,
          "NVIDIA's driver is too old: it supports CUDA {}.{}; expected {}.0 or later",
          driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(status != cudaErrorNoDevice,
          "there is no GPU to use: NVIDIA's driver finds none, or CUDA_VISIBLE_DEVICES hides them");
  check(status, "count the GPUs");
  return count;
}

}  // namespace

KernelParameters::KernelParameters(const gpu::KernelCall& call)
    : cudaKernelNodeParams{},
      arguments_{const_cast<gpu::Grid*>(&call.grid),
                 const_cast<std::byte*>(call.arguments.data())} {
  constexpr int64_t kMostBlocks = 1 << 20;
  func = const_cast<void*>(call.kernel->code);
  gridDim = dim3(std::min(call.grid.blocks, kMostBlocks));
  blockDim = dim3(kTeamSize);
  kernelParams = arguments_;
}

CudaBackend::CudaBackend(int number) : number_(number), kernels_(compiledKernels()) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, number), "describe the GPU");
  require(properties.major >= kLeastMajorCapability,
          "GPU {} ({}) has compute capability {}.{}; expected {}.0 or later", number,
          std::string_view(properties.name), properties.major, properties.minor,
          kLeastMajorCapability);
  memoryBytes_ = properties.totalGlobalMem;

  select();
  work_ = make<Stream>("make a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  inputs_ = make<Stream>("make a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  inputSent_ = newEvent();

  // With a workspace of its own cuBLAS allocates nothing inside a graph. Setting the stream would
  // undo that, so it comes first.
  void* workspace = nullptr;
  check(cudaMalloc(&workspace, kProductWorkspaceBytes), "allocate memory");
  productWorkspace_.reset(workspace);
  products_ = make<decltype(products_)>("start", cublasCreate);
  check(cublasSetStream(products_.get(), work_.get()), "start");
  check(cublasSetWorkspace(products_.get(), workspace, kProductWorkspaceBytes), "start");
}

cudaStream_t CudaBackend::streamFor(Memory kind) const {
  return kind == Memory::Incoming ? inputs_.get() : work_.get();
}

void* CudaBackend::allocate(Memory kind, int64_t bytes) {
  // The pool might take all that is free, from other processes too, before it gave up.
  if (bytes > memoryBytes_) return nullptr;
  select();
  void* block = nullptr;
  const cudaError_t status = kind == Memory::Pinned
                                 ? cudaHostAlloc(&block, bytes, cudaHostAllocMapped)
                                 : cudaMallocAsync(&block, bytes, streamFor(kind));
  if (status != cudaErrorMemoryAllocation) {
    check(status, "allocate memory");
    return block;
  }
  cudaGetLastError();
  return nullptr;
}

void CudaBackend::release(Memory kind, void* block) {
  select();
  check(kind == Memory::Pinned ? cudaFreeHost(block) : cudaFreeAsync(block, streamFor(kind)),
        "free memory");
}

void CudaBackend::transfer(void* to, const void* from, int64_t bytes) {
  select();
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, work_.get()), "copy");
  check(cudaStreamSynchronize(work_.get()), "finish its work");
}

void CudaBackend::sendAhead(void* incoming, const void* pinned, int64_t bytes) {
  select();
  check(cudaMemcpyAsync(incoming, pinned, bytes, cudaMemcpyHostToDevice, inputs_.get()), "copy");
  check(cudaEventRecord(inputSent_.get(), inputs_.get()), "queue an event");
  check(cudaStreamWaitEvent(work_.get(), inputSent_.get(), 0), "queue an event");
}

void CudaBackend::follow(CudaBackend& other) {
  other.select();
  const Event reached = newEvent();
  check(cudaEventRecord(reached.get(), other.work_.get()), "queue an event");
  select();
  check(cudaStreamWaitEvent(work_.get(), reached.get(), 0), "queue an event");
}

void CudaBackend::copyFromPeer(void* to, gpu::Backend& peer, const void* from, int64_t bytes) {
  auto& sender = dynamic_cast<CudaBackend&>(peer);
  follow(sender);
  check(cudaMemcpyPeerAsync(to, number_, from, sender.number_, bytes, work_.get()), "copy");
  sender.follow(*this);  // which may at once use that memory again
}

std::unique_ptr<gpu::Fence> CudaBackend::fence() {
  select();
  return std::make_unique<EventFence>(work_.get());
}

std::optional<int64_t> CudaBackend::workspaceToConvolve(const gpu::ConvolutionProblem& problem) {
  select();
  if (!convolutions_) convolutions_.emplace(work_.get());
  return convolutions_->workspaceFor(problem);
}

int64_t CudaBackend::workspaceToSort(int64_t count) {
  select();
  size_t bytes = 0;
  check(sort({.count = count}, bytes, work_.get()), "plan a sort");
  return bytes;
}

void CudaBackend::run(const gpu::Command& command) {
  select();
  std::visit([this](const auto& call) { start(call); }, command);
}

void CudaBackend::start(const gpu::KernelCall& call) {
  const KernelParameters kernel(call);
  check(cudaLaunchKernel(kernel.func, kernel.gridDim, kernel.blockDim, kernel.kernelParams, 0,
                         work_.get()),
        "start a kernel");
}

void CudaBackend::start(const gpu::ProductCall& call) {
  const auto& [m, n, k, a, b, c, leadingOfC, adds, rounding] = call;
  const float alpha = 1;
  const float beta = adds ? 1 : 0;
  check(cublasGemmEx_64(products_.get(), a.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                        b.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N, m, n, k, &alpha, a.values,
                        CUDA_R_32F, a.leading, b.values, CUDA_R_32F, b.leading, &beta, c,
                        CUDA_R_32F, leadingOfC, computeTypeFor(rounding), CUBLAS_GEMM_DEFAULT),
        "multiply");
}

void CudaBackend::start(const gpu::SortCall& call) {
  size_t bytes = call.workspaceBytes;
  check(sort(call, bytes, work_.get()), "sort");
}

void CudaBackend::sumAcross(std::span<const Summand> summands, int64_t count) {
  const auto backendOf = [&](size_t i) -> auto& {
    return dynamic_cast<CudaBackend&>(*summands[i].backend);
  };
  std::vector<int> numbers(summands.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = backendOf(i).number_;
  if (!communicators_.contains(numbers)) {
    openPoolsToEachOther(numbers);
    std::vector<ncclComm_t> made(numbers.size());
    check(ncclCommInitAll(made.data(), numbers.size(), numbers.data()), "join the GPUs");
    communicators_.emplace(numbers, std::move(made));
  }
  const std::vector<ncclComm_t>& communicators = communicators_.at(numbers);
  // In a group, one thread can queue every GPU's part without the first waiting for the others.
  check(ncclGroupStart(), "sum");
  ncclResult_t status = ncclSuccess;
  for (size_t i = 0; i < numbers.size() && status == ncclSuccess; ++i) {
    status = ncclAllReduce(summands[i].values, summands[i].values, count, ncclFloat, ncclSum,
                           communicators[i], backendOf(i).work_.get());
  }
  check(ncclGroupEnd(), "sum");
  check(status, "sum");
}

}  // namespace paddle::cuda

extern "C" const char* const paddleCudaStamp = PADDLE_GPU_STAMP;

extern "C" const paddle::gpu::Driver paddleCuda = {
    paddle::cuda::countGpus, [](int number) -> std::unique_ptr<paddle::gpu::Backend> {
      return std::make_unique<paddle::cuda::CudaBackend>(number);
    }};
