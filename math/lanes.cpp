#include "math/lanes.h"

#include <exception>
#include <vector>

#include "math/cpu/threads.h"

namespace paddle {

int mostLanes(const Device& device) {
  return &device == &cpu() || &device == &isolatedDevice() ? threadCount() : 1;
}

void runLanes(int count, const std::function<void(int)>& body) {
  if (count == 1) return body(0);
  std::vector<std::exception_ptr> failures(count);
  parallelFor(count, count, [&](int, int64_t begin, int64_t end) {
    const OnThisThread alone;
    for (auto lane = static_cast<int>(begin); lane < end; ++lane) {
      try {
        body(lane);
      } catch (...) {
        failures[lane] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace paddle
