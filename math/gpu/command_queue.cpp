#include "math/gpu/command_queue.h"

#include <algorithm>
#include <utility>

namespace paddle::gpu {
namespace {

constexpr size_t kFewestWorthRecording = 4;
constexpr size_t kMostHeldBack = 1 << 13;
/// Inputs take turns in a few buffers, so one step has several forms.
constexpr size_t kMostRecent = 32;

// How far the host may run ahead of the device.
constexpr int kMostStretchesAhead = 4;  // two batches, forward and backward
constexpr int64_t kMostBytesKept = 256 << 20;

bool canBecome(const Command& recorded, const Command& wanted) {
  const auto* first = std::get_if<KernelCall>(&recorded);
  const auto* second = std::get_if<KernelCall>(&wanted);
  if (first != nullptr && second != nullptr) return first->kernel == second->kernel;
  return recorded == wanted;
}

}  // namespace

void CommandQueue::push(Command command) {
  const std::lock_guard lock(mutex_);
  if (depth_ == 0) return backend_->run(command);
  heldBack_.push_back(std::move(command));
  if (heldBack_.size() == kMostHeldBack) runHeldBack();
}

void CommandQueue::beginStretch() {
  const std::lock_guard lock(mutex_);
  ++depth_;
}

void CommandQueue::endStretch() {
  {
    const std::lock_guard lock(mutex_);
    if (--depth_ > 0) return;
    unfenced_.endsStretch = true;
    runHeldBack();
  }
  collect();
}

bool CommandQueue::isInStretch() {
  const std::lock_guard lock(mutex_);
  return depth_ > 0;
}

CommandQueue::Access CommandQueue::flush() {
  Access locked = access();
  runHeldBack();
  return locked;
}

void CommandQueue::runHeldBack() {
  std::vector<Command> commands = std::exchange(heldBack_, {});
  const auto known = std::ranges::find_if(recent_, [&](const Stretch& stretch) {
    return std::ranges::equal(stretch.commands, commands, canBecome);
  });
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
    runAgain(*known, std::move(commands));
  } else {
    for (const Command& command : commands) backend_->run(command);
    if (commands.size() >= kFewestWorthRecording) recent_.push_front({std::move(commands)});
    if (recent_.size() > kMostRecent) recent_.pop_back();
  }
  placeFence();
}

void CommandQueue::runAgain(Stretch& stretch, std::vector<Command> commands) {
  if (!stretch.recording && !stretch.isRefused) {
    stretch.commands = commands;
    stretch.recording = backend_->record(commands);
    stretch.isRefused = !stretch.recording;
    counts_.recordings += stretch.isRefused ? 0 : 1;
  }
  if (stretch.isRefused) {
    for (const Command& command : commands) backend_->run(command);
    return;
  }
  for (size_t place = 0; place < commands.size(); ++place) {
    if (commands[place] == stretch.commands[place]) continue;
    stretch.recording->update(place, std::get<KernelCall>(commands[place]));
    stretch.commands[place] = std::move(commands[place]);
    ++counts_.updates;
  }
  stretch.recording->run();
  ++counts_.replays;
}

void CommandQueue::placeFence() {
  if (unfenced_.memory.empty() && !unfenced_.endsStretch) return;
  unfenced_.fence = backend_->fence();
  fencedBytes_ += unfenced_.bytes;
  fencedStretches_ += unfenced_.endsStretch ? 1 : 0;
  fenced_.push_back(std::exchange(unfenced_, {}));
}

void CommandQueue::keepUntilDone(std::shared_ptr<void> memory, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  unfenced_.memory.push_back(std::move(memory));
  unfenced_.bytes += bytes;
}

void CommandQueue::collect() {
  // Freed after the lock is: an arena calls the back end while it holds its own.
  std::vector<Kept> done;
  const std::lock_guard lock(mutex_);
  if (heldBack_.empty() || unfenced_.bytes > kMostBytesKept) runHeldBack();
  while (!fenced_.empty()) {
    Kept& oldest = fenced_.front();
    if (fencedBytes_ > kMostBytesKept || fencedStretches_ > kMostStretchesAhead) {
      oldest.fence->wait();
    } else if (!oldest.fence->isPassed()) {
      break;
    }
    fencedBytes_ -= oldest.bytes;
    fencedStretches_ -= oldest.endsStretch ? 1 : 0;
    done.push_back(std::move(oldest));
    fenced_.pop_front();
  }
}

CommandQueue::Counts CommandQueue::counts() {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace paddle::gpu
