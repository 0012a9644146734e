#include "math/gpu.h"

#include <map>
#include <mutex>
#include <string>

#include "math/cpu/plain_device.h"
#include "utils/error.h"

namespace paddle {

int gpuCount() { fail("this build has no CUDA: there is no libpaddle_cuda.so"); }

Device& openGpu(int number, const GpuOptions& /*options*/) {
  fail("there is no GPU {}; this machine has {}", number, gpuCount());
}

Device& simulatedGpu(int number) {
  static std::mutex mutex;
  static auto& all = *new std::map<std::string, Device*>;  // tensors may outlive main
  const std::lock_guard lock(mutex);
  auto& [name, device] = *all.try_emplace(fmt::format("simulated:{}", number)).first;
  if (device == nullptr) device = new PlainDevice(name, uintptr_t{1} << 55);
  return *device;
}

}  // namespace paddle
