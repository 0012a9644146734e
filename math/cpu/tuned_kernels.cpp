#include "math/cpu/tuned_kernels.h"

#include <typeindex>
#include <unordered_map>

namespace paddle {
namespace {

std::unordered_map<std::type_index, KernelRange>& tunedKernels() {
  static std::unordered_map<std::type_index, KernelRange> all;
  return all;
}

}  // namespace

bool registerTunedKernel(const std::type_info& kernel, KernelRange tuned) {
  return tunedKernels().emplace(kernel, tuned).second;
}

KernelRange tunedKernel(const std::type_info& kernel) {
  const auto found = tunedKernels().find(kernel);
  return found == tunedKernels().end() ? nullptr : found->second;
}

}  // namespace paddle
