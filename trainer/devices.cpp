#include "trainer/devices.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <utility>

#include "math/cpu/threads.h"
#include "math/gpu.h"
#include "utils/error.h"
#include "utils/suggest.h"

DEFINE_bool(use_gpu, false, "Compute on GPUs");
DEFINE_int32(gpu_id, 0, "The first GPU to use");
DEFINE_bool(tf32, false, "A GPU may round the factors of products and convolutions to 10 bits");
DEFINE_bool(bfloat16, false, "The same, with products rounded to 7 bits");
DEFINE_bool(parallel_nn, false, "Each layer runs on the GPU that its `device` names, or the host");
DEFINE_bool(synchronous, false, "Wait for the GPU after each layer, so that errors name it");
DEFINE_int32(trainer_count, 0, "Compute threads, 0 for all cores; or the GPUs that share a batch");
DEFINE_string(device, "cpu", "cpu; or for tests isolated, or simulated, which stands in for GPUs");

namespace paddle {
namespace {

constexpr int kMostGpus = 64;

void warnOfIgnored(Options& options, std::initializer_list<const char*> flags, const char* reason) {
  for (const char* flag : flags) {
    const auto info = gflags::GetCommandLineFlagInfoOrDie(flag);
    if (info.current_value == info.default_value) continue;
    options.warnings.push_back(fmt::format("--{} is ignored: {}", flag, reason));
  }
}

GpuChoice readGpus(Options& options) {
  require(FLAGS_device != "isolated",
          "both --use_gpu and --device=isolated are given; expected one");
  GpuChoice gpus{.areSimulated = FLAGS_device == "simulated",
                 .placeLayers = FLAGS_parallel_nn,
                 .tf32 = FLAGS_tf32,
                 .bfloat16 = FLAGS_bfloat16,
                 .areSynchronous = FLAGS_synchronous || options.profile};
  const int present = gpus.areSimulated ? kMostGpus : inContext("--use_gpu=true", gpuCount);
  if (gpus.areSimulated) warnOfIgnored(options, {"tf32", "bfloat16"}, "the GPUs are simulated");
  if (gpus.placeLayers) {
    warnOfIgnored(options, {"gpu_id"}, "with --parallel_nn the layers name their GPUs");
    return gpus;
  }
  gpus.first = FLAGS_gpu_id;
  gpus.count = std::max(1, std::exchange(options.threads, 0));
  require(gpus.first >= 0 && gpus.first < present, "--gpu_id is {}; expected 0 to {}", gpus.first,
          present - 1);
  require(gpus.count <= present - gpus.first,
          "--trainer_count asks for {} GPUs from number {} on; this machine has {}", gpus.count,
          gpus.first, present);
  require(gpus.count == 1 || !options.carriesState,
          "--prev_batch_state needs one GPU, but --trainer_count is {}", gpus.count);
  return gpus;
}

}  // namespace

std::vector<std::string> deviceFlagNames() {
  return {"use_gpu", "gpu_id", "tf32", "bfloat16", "parallel_nn", "synchronous", "device"};
}

void readDeviceFlags(Options& options) {
  const std::vector<std::string> names = {"cpu", "isolated", "simulated"};
  if (std::ranges::count(names, FLAGS_device) == 0) {
    fail("--device: {}", unknownName("value", FLAGS_device, names));
  }
  require(FLAGS_trainer_count >= 0 && FLAGS_trainer_count <= kMostThreads,
          "--trainer_count is {}; expected {}", FLAGS_trainer_count,
          FLAGS_trainer_count < 0 ? "0 or more" : fmt::format("{} or less", kMostThreads));
  options.threads = FLAGS_trainer_count;
  options.device = FLAGS_device == "isolated" ? &isolatedDevice() : &cpu();
  if (FLAGS_use_gpu || FLAGS_device == "simulated") {
    options.gpus = readGpus(options);
    return;
  }
  warnOfIgnored(options, {"parallel_nn"}, "without --use_gpu all layers run on the one device");
  warnOfIgnored(options, {"gpu_id", "tf32", "bfloat16", "synchronous"}, "it needs --use_gpu");
}

NetworkOptions onDevices(const Options& options, NetworkOptions settings) {
  settings.device = options.device;
  if (!options.gpus) return settings;
  const GpuChoice& gpus = *options.gpus;
  const auto open = [gpus](int number) -> Device& {
    if (gpus.areSimulated) return simulatedGpu(number);
    return openGpu(number, {.tf32 = gpus.tf32, .bfloat16 = gpus.bfloat16});
  };
  settings.waitsAfterEachStep = gpus.areSynchronous;
  if (gpus.placeLayers) {
    settings.placesLayers = open;
    return settings;
  }
  settings.device = &open(gpus.first);
  for (int i = 1; i < gpus.count; ++i) settings.moreDevices.push_back(&open(gpus.first + i));
  return settings;
}

}  // namespace paddle
