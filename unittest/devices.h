#pragma once

#include <cstdlib>
#include <string_view>

#include "math/gpu.h"

namespace paddle::test {

/// The first GPU if PADDLE_TEST_DEVICE is "gpu", and otherwise a simulated one.
inline Device& gpuUnderTest() {
  const char* wanted = std::getenv("PADDLE_TEST_DEVICE");
  return wanted != nullptr && std::string_view(wanted) == "gpu" ? openGpu(0) : simulatedGpu();
}

}  // namespace paddle::test
