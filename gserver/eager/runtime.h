#pragma once

// What all eager operations of a program share.

#include <functional>

#include "math/cpu/threads.h"
#include "utils/random.h"

namespace paddle::eager {

/// Whether the calling thread's operations go on the tape. Setting it returns what it was.
bool isTaping();
bool setTaping(bool isOn);

/// Each call gives another stream. Until it is set, the seed is 1.
Random nextRandom();
void setSeed(uint64_t seed);

/// A host that lets one thread at a time use variables, as Python does, gives a function that runs
/// work without that lock.
using WorkRunner = void (*)(const std::function<void()>& work);
void setRunnerOfLargeWork(WorkRunner runner);
void runLargeWork(const std::function<void()>& work);

/// Runs arithmetic on about so many values. It must touch no Variable.
template <class Work>
void compute(int64_t values, const Work& work) {
  // Below this, getting a lock back can take longer than the work.
  constexpr int64_t kFewestForLargeWork = 1 << 15;
  const FlushDenormals flush;
  values < kFewestForLargeWork ? work() : runLargeWork(std::cref(work));
}

}  // namespace paddle::eager
