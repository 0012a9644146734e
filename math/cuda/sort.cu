#include <cub/device/device_radix_sort.cuh>

#include "math/cuda/kernels.h"

namespace paddle::cuda {

cudaError_t sort(const gpu::SortCall& call, size_t& bytes, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortKeys(call.workspace, bytes, call.keys, call.sorted,
                                        static_cast<uint32_t>(call.count), 32, 64, stream);
}

}  // namespace paddle::cuda
