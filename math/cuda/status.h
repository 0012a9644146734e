#pragma once

// Each turns a failure into an Error that says what was being done.

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nccl.h>

#include <memory>
#include <type_traits>

#include "utils/error.h"

namespace paddle::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or CUB would take it for its own
  fail("CUDA cannot {}: {}", action, cudaGetErrorString(status));
}

inline void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS cannot {}: {}", action, cublasGetStatusString(status));
}

inline void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail("cuDNN cannot {}: {}", action, cudnnGetErrorString(status));
}

inline void check(ncclResult_t status, const char* action) {
  if (status == ncclSuccess) return;
  fail("NCCL cannot {}: {}", action, ncclGetErrorString(status));
}

template <auto kDestroy>
struct Destroy {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Owns what `create(&handle, arguments...)` makes.
template <class Owner, class Create, class... Arguments>
Owner make(const char* action, Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...), action);
  return Owner(handle);
}

}  // namespace paddle::cuda
