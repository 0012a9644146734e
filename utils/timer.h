#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>

namespace paddle {

/// Totals of a repeatedly timed piece of work, in seconds.
struct Timer {
  double total = 0;
  double shortest = std::numeric_limits<double>::infinity();
  double longest = 0;
  int64_t count = 0;

  void add(double seconds) {
    total += seconds;
    shortest = std::min(shortest, seconds);
    longest = std::max(longest, seconds);
    ++count;
  }
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace paddle
