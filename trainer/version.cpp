#include "trainer/version.h"

#include <fmt/core.h>

#include "math/cpu/threads.h"
#include "math/gpu.h"

namespace paddle {

std::string versionText() {
  return fmt::format(
      "Paddlewheel {}, compatible with PaddlePaddle 0.11.0, compiled with\n"
      "    with_gpu: {}\n"
      "    with_double: OFF\n"
      "    with_python: ON\n"
      "    with_onednn: ON\n"
      "    with_openmp: ON\n"
      "Vector instructions on this machine: {}\n",
      PADDLE_VERSION, hasCuda() ? "ON" : "OFF", vectorInstructionSet());
}

}  // namespace paddle
