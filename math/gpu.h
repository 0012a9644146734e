#pragma once

// The GPUs of this machine. CUDA is in a library of its own, libpaddle_cuda.so beside libpaddle.so,
// which the first call loads. A build without it or with a stale one, no driver, a driver that is
// too old and a GPU that is not there each give an Error of their own.

#include "math/tensor.h"

namespace paddle {

/// How matrix products and convolutions may round their factors, to use the tensor cores. Tensors
/// and sums stay float32.
struct GpuOptions {
  bool tf32 = false;      ///< to 10 bits of mantissa
  bool bfloat16 = false;  ///< to 7 bits in products, and as `tf32` in convolutions
};

/// Whether this build has the library. It loads nothing.
bool hasCuda();

/// At least 1.
int gpuCount();

/// The device "gpu:<number>", counted from 0. It is the same at each call, with the latest options.
Device& openGpu(int number, const GpuOptions& options = {});

/// The device "simulated:<number>", for tests of what drives GPUs. It needs no CUDA, and as on the
/// isolated device, host code faults if it reads the memory.
Device& simulatedGpu(int number = 0);

}  // namespace paddle
