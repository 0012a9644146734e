#include "math/gpu.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>

#include "math/gpu/gpu_device.h"
#include "utils/error.h"

namespace paddle {
namespace {

std::filesystem::path libraryPath() {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&libraryPath), &own);
  return std::filesystem::path(own.dli_fname).replace_filename("libpaddle_cuda.so");
}

const gpu::Driver& loadDriver() {
  const std::filesystem::path path = libraryPath();
  require(hasCuda(),
          "this build has no CUDA: there is no {}. It is built where CMake finds the CUDA Toolkit, "
          "cuDNN and NCCL",
          path.string());
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) fail("cannot load the CUDA libraries: {}", dlerror());
  const auto* stamp = static_cast<const char* const*>(dlsym(library, "paddleCudaStamp"));
  require(stamp != nullptr && std::string_view(*stamp) == PADDLE_GPU_STAMP,
          "{} was built from other sources than libpaddle.so; build the target `cuda` again",
          path.string());
  return *static_cast<const gpu::Driver*>(dlsym(library, "paddleCuda"));
}

const gpu::Driver& driver() {
  static const gpu::Driver& loaded = loadDriver();
  return loaded;
}

template <class MakeBackend>
gpu::GpuDevice& deviceNamed(const std::string& name, uintptr_t addressMask,
                            const MakeBackend& makeBackend) {
  static std::mutex mutex;
  // Never destroyed: tensors may outlive main.
  static auto& all = *new std::map<std::string, gpu::GpuDevice>;
  const std::lock_guard lock(mutex);
  if (const auto found = all.find(name); found != all.end()) return found->second;
  return all.try_emplace(name, name, makeBackend(), addressMask).first->second;
}

}  // namespace

bool hasCuda() { return std::filesystem::exists(libraryPath()); }

int gpuCount() { return driver().count(); }

Device& openGpu(int number, const GpuOptions& options) {
  const int count = gpuCount();
  require(number >= 0 && number < count, "there is no GPU {}; expected 0 to {}", number, count - 1);
  gpu::GpuDevice& device =
      deviceNamed(fmt::format("gpu:{}", number), 0, [&] { return driver().open(number); });
  device.setOptions(options);
  return device;
}

Device& simulatedGpu(int number) {
  // No process has memory at an address with bit 55 set.
  return deviceNamed(fmt::format("simulated:{}", number), uintptr_t{1} << 55,
                     gpu::makeSimulatedBackend);
}

}  // namespace paddle
