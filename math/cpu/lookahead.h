#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace paddle {

constexpr int64_t kFloatsPerLine = 16;  ///< of the cache

/// Memory that the next piece of work will need. A kernel asks for it bit by bit between its
/// own steps, so the wait for memory hides behind them. Nothing is read there.
class Lookahead {
 public:
  struct Run {
    const float* next;
    const float* end;
  };

  /// Runs past the first few are left to the hardware.
  void add(const float* first, int64_t count) {
    if (count_ > 0 && runs_[count_ - 1].end == first) {
      runs_[count_ - 1].end += count;
    } else if (count > 0 && count_ < std::ssize(runs_)) {
      runs_[count_++] = {first, first + count};
    }
  }

  void askFor(int lines) {
    Run& run = current();
    if (run.next >= run.end) return;
    const float* const end = std::min(run.end, run.next + lines * kFloatsPerLine);
    const float* line = run.next;
    for (; line < end; line += kFloatsPerLine) __builtin_prefetch(line, 0, 2);
    run.next = line;
  }

  /// The run to go on with, which is empty once all have been asked for.
  Run& current() {
    while (current_ + 1 < count_ && runs_[current_].next >= runs_[current_].end) ++current_;
    return runs_[current_];
  }

 private:
  std::array<Run, 32> runs_{};
  int count_ = 0;
  int current_ = 0;
};

}  // namespace paddle
