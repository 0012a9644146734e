#pragma once

// For the source files of primitives. An irregular primitive is a kernel in math/kernels/ and a
// function that checks its tensors and launches it; math/indexing.cpp is a short model.

#include "math/device.h"
#include "math/kernels/kernel.h"
#include "math/kernels/rows_of.h"

namespace paddle {

/// The kernels that the loaded code can launch. Each must be in math/gpu/kernel_list.h.
std::vector<const std::type_info*>& launchedKernels();

template <class Kernel>
inline const bool kIsLaunched = launchedKernels().emplace_back(&typeid(Kernel)) != nullptr;

/// Calls `kernel(i)` for each i below `count`, in any order and on any number of threads. The
/// kernel is a plain struct of numbers and of addresses from `device.data`, with a
/// PADDLE_HOST_DEVICE call operator that never throws. `workEach` is roughly the arithmetic
/// operations of one call. A GPU wants far more calls than a batch has rows: see kernel.h.
template <class Kernel>
void launch(Device& device, int64_t count, int64_t workEach, const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel>);
  static_cast<void>(kIsLaunched<Kernel>);
  const auto onHost = [](const void* arguments, int64_t begin, int64_t end) {
    const Kernel own = *static_cast<const Kernel*>(arguments);
    for (int64_t i = begin; i < end; ++i) callKernel(own, i);
  };
  device.launch({typeid(Kernel), &kernel, count, workEach, onHost});
}

/// A tensor's rows as a kernel sees them. Null for an empty tensor.
template <class T = float>
RowsOf<T> rowsOf(const Tensor& tensor, const Device& device) {
  return {device.data<std::remove_const_t<T>>(tensor), tensor.rowStride(), tensor.cols()};
}

}  // namespace paddle
