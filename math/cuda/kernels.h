#pragma once

// What nvcc compiles. The rest of this folder is host code.

#include <cuda_runtime_api.h>

#include "math/gpu/commands.h"

namespace paddle::cuda {

/// Each takes a gpu::Grid and the kernel, in blocks of kTeamSize threads, however many.
std::vector<gpu::CompiledKernel> compiledKernels();

/// With a null workspace this only sets `bytes`.
cudaError_t sort(const gpu::SortCall& call, size_t& bytes, cudaStream_t stream);

}  // namespace paddle::cuda
