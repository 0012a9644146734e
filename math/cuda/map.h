#pragma once

#include <cuda_runtime_api.h>

#include "math/kernels/map.h"

namespace paddle::cuda {

/// `map` on a GPU: the same program and element functions that the CPU is tested against. The
/// task's addresses are device memory. It is queued on `stream`.
cudaError_t map(const Program& program, const MapTask& task, cudaStream_t stream);

}  // namespace paddle::cuda
