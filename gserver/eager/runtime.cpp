#include "gserver/eager/runtime.h"

#include <atomic>
#include <utility>

namespace paddle::eager {
namespace {

thread_local bool taping = true;
std::atomic<uint64_t> chosenSeed = 1;
std::atomic<uint64_t> streamsTaken = 0;
WorkRunner runnerOfLargeWork = [](const std::function<void()>& work) { work(); };

}  // namespace

bool isTaping() { return taping; }

bool setTaping(bool isOn) { return std::exchange(taping, isOn); }

Random nextRandom() { return Random(chosenSeed).fork(streamsTaken++); }

void setSeed(uint64_t seed) {
  chosenSeed = seed;
  streamsTaken = 0;
}

void setRunnerOfLargeWork(WorkRunner runner) { runnerOfLargeWork = runner; }

void runLargeWork(const std::function<void()>& work) { runnerOfLargeWork(work); }

}  // namespace paddle::eager
