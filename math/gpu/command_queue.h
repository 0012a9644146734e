#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "math/gpu/backend.h"

namespace paddle::gpu {

/// Hands commands to a back end, in order and from any thread.
///
/// Inside a *stretch* it holds them back. At its end, or when something must see their effect, it
/// compares them with those of recent stretches: if the kernels are the same and the library calls
/// equal, it runs that stretch's recording, after bringing every kernel's arguments up to date. So
/// what runs is always what was pushed.
class CommandQueue {
 public:
  struct Counts {
    int64_t recordings = 0;
    int64_t replays = 0;
    int64_t updates = 0;  ///< of one kernel's arguments
  };

  explicit CommandQueue(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

  void push(Command command);

  /// Stretches nest; only the outermost counts.
  void beginStretch();
  void endStretch();
  bool isInStretch();

  /// The back end, which no other thread can use for as long as this lives.
  struct Access {
    std::unique_lock<std::mutex> lock;
    Backend* backend;

    Backend* operator->() const { return backend; }
  };
  /// Commands that are held back stay so.
  Access access() { return {std::unique_lock(mutex_), backend_.get()}; }
  Access flush();

  /// Keeps `memory` at least until the commands so far are done.
  void keepUntilDone(std::shared_ptr<void> memory, int64_t bytes);
  /// Lets go of what is no longer needed. It waits if the host is too far ahead.
  void collect();

  Counts counts();

 private:
  struct Stretch {
    std::vector<Command> commands;
    std::unique_ptr<Recording> recording;
    bool isRefused = false;
  };
  struct Kept {
    std::vector<std::shared_ptr<void>> memory;
    int64_t bytes = 0;
    bool endsStretch = false;
    std::unique_ptr<Fence> fence;
  };

  void runHeldBack();
  void runAgain(Stretch& stretch, std::vector<Command> commands);
  void placeFence();

  std::mutex mutex_;
  std::unique_ptr<Backend> backend_;
  int depth_ = 0;
  std::vector<Command> heldBack_;
  std::list<Stretch> recent_;  // latest first
  Kept unfenced_;
  std::deque<Kept> fenced_;
  int64_t fencedBytes_ = 0;
  int fencedStretches_ = 0;
  Counts counts_;
};

}  // namespace paddle::gpu
