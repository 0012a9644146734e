#pragma once

#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// A kernel whose call i falls into independent parts, such as the columns of a row: it defines
/// `kernel(i, part)` for each part below `parts()`. The host loops over them, and a GPU gives
/// neighbouring parts to neighbouring threads.
template <class Kernel>
concept KernelInParts = requires(const Kernel& kernel) {
  kernel(int64_t{}, kernel.parts());
};

/// All of call i, on this thread.
template <class Kernel>
void callKernel(const Kernel& kernel, int64_t i) {
  if constexpr (requires { kernel(i); }) {
    kernel(i);
  } else {
    for (int64_t part = 0, parts = kernel.parts(); part < parts; ++part) kernel(i, part);
  }
}

}  // namespace paddle
