#pragma once

#include <memory>
#include <optional>
#include <span>

#include "math/gpu/commands.h"

namespace paddle::gpu {

enum class Memory {
  Device,    ///< for work that is queued later; released after the work that is queued now
  Incoming,  ///< on the device too, for `sendAhead`
  Pinned,    ///< on the host, where kernels can read it
};

/// A place in the queue.
class Fence {
 public:
  virtual ~Fence() = default;
  virtual bool isPassed() = 0;
  virtual void wait() = 0;
};

/// Commands that can be queued with one call.
class Recording {
 public:
  virtual ~Recording() = default;
  /// For later runs, gives the kernel at that place another grid and other arguments.
  virtual void update(size_t place, const KernelCall& call) = 0;
  virtual void run() = 0;
};

/// The little that CUDA does for a GpuDevice: one queue of work, done in order. Any thread may call
/// it, but one at a time.
class Backend {
 public:
  struct Summand {
    Backend* backend;
    float* values;
  };

  virtual ~Backend() = default;

  virtual std::span<const CompiledKernel> kernels() const = 0;

  virtual int64_t memoryBytes() const = 0;
  /// Null if there is no room.
  virtual void* allocate(Memory kind, int64_t bytes) = 0;
  virtual void release(Memory kind, void* block) = 0;

  /// Copies to or from the host after all that is queued, and returns when that is done.
  virtual void transfer(void* to, const void* from, int64_t bytes) = 0;
  /// Copies beside the work that is queued now, and before any that is queued later.
  virtual void sendAhead(void* incoming, const void* pinned, int64_t bytes) = 0;
  /// Queues a copy from another back end of this one's type, after and before the work of both.
  virtual void copyFromPeer(void* to, Backend& peer, const void* from, int64_t bytes) = 0;
  virtual std::unique_ptr<Fence> fence() = 0;

  /// Nothing if there is no algorithm whose results repeat.
  virtual std::optional<int64_t> workspaceToConvolve(const ConvolutionProblem& problem) = 0;
  virtual int64_t workspaceToSort(int64_t count) = 0;

  virtual void run(const Command& command) = 0;
  /// Runs nothing. Null if these cannot be recorded.
  virtual std::unique_ptr<Recording> record(std::span<const Command> commands) = 0;

  /// Queues on each back end, all of this one's type: its values become the sums of all.
  virtual void sumAcross(std::span<const Summand> summands, int64_t count) = 0;
};

/// What libpaddle_cuda.so exports, as `paddleCuda`.
struct Driver {
  int (*count)();
  std::unique_ptr<Backend> (*open)(int number);
};

std::unique_ptr<Backend> makeSimulatedBackend();

}  // namespace paddle::gpu
