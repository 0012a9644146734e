#include "math/cpu/tuned_kernels.h"

#include <unordered_map>

namespace paddle {
namespace {

/// By address, since a `type_index` hashes the type's whole name at each launch.
std::unordered_map<const std::type_info*, KernelRange>& tunedKernels() {
  static std::unordered_map<const std::type_info*, KernelRange> all;
  return all;
}

}  // namespace

bool registerTunedKernel(const std::type_info& kernel, KernelRange tuned) {
  return tunedKernels().emplace(&kernel, tuned).second;
}

KernelRange tunedKernel(const std::type_info& kernel) {
  const auto found = tunedKernels().find(&kernel);
  return found == tunedKernels().end() ? nullptr : found->second;
}

}  // namespace paddle
