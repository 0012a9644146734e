#pragma once

// Lets cpu() run a vectorised form of a kernel of math/kernels/. The isolated device keeps to the
// plain one, so a test of the two devices checks each against the other.

#include <cstdint>
#include <typeinfo>

namespace paddle {

/// Does what the kernel's calls from `begin` up to `end` do, on the calling thread.
using KernelRange = void (*)(const void* kernel, int64_t begin, int64_t end);

bool registerTunedKernel(const std::type_info& kernel, KernelRange tuned);
/// Null if there is none.
KernelRange tunedKernel(const std::type_info& kernel);

template <class Kernel, void (*kTuned)(const Kernel& kernel, int64_t begin, int64_t end)>
bool tuneKernel() {
  return registerTunedKernel(typeid(Kernel), [](const void* kernel, int64_t begin, int64_t end) {
    kTuned(*static_cast<const Kernel*>(kernel), begin, end);
  });
}

/// For a `function` that Highway has compiled for each instruction set; under HWY_ONCE.
#define PADDLE_TUNE(Kernel, function)                               \
  HWY_EXPORT(function);                                             \
  void function(const Kernel& kernel, int64_t begin, int64_t end) { \
    HWY_DYNAMIC_DISPATCH(function)(kernel, begin, end);             \
  }                                                                 \
  const bool function##IsTuned = tuneKernel<Kernel, function>()

}  // namespace paddle
