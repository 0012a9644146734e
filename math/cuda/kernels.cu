#include "math/cuda/kernels.h"
#include "math/gpu/kernel_list.h"

namespace paddle::cuda {
namespace {

struct Block {
  template <class Body>
  __device__ static void forEach(int64_t count, const Body& body) {
    __syncthreads();
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < count; i += kTeamSize) body(i);
    __syncthreads();
  }

  template <class T>
  __device__ static T& shared() {
    __shared__ T memory;
    return memory;
  }
};

template <class Kernel>
__global__ void __launch_bounds__(kTeamSize)
    runBlocks(const gpu::Grid grid, const __grid_constant__ Kernel kernel) {
  // A vote, since a check of ids can set the fault while its own blocks are starting.
  if (__syncthreads_or(gpu::isHalted<Kernel>(grid))) return;
  for (int64_t block = blockIdx.x; block < grid.blocks; block += gridDim.x) {
    gpu::runBlock<Block>(kernel, grid.calls, block);
  }
}

template <class Kernel>
struct DeviceCode {
  static const void* address() { return reinterpret_cast<const void*>(&runBlocks<Kernel>); }
};

}  // namespace

std::vector<gpu::CompiledKernel> compiledKernels() {
  return gpu::compile<DeviceCode>(gpu::AllKernels());
}

}  // namespace paddle::cuda
