#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "math/tensor.h"

namespace paddle {

/// A process's number among those that were started together.
struct GroupPlace {
  int rank = 0;
  int size = 1;
};

/// As `mpirun` has put it in the environment; nothing if this process was started otherwise.
std::optional<GroupPlace> placeUnderMpirun();

/// The processes of one `mpirun`. All must make the same calls in the same order, one thread at a
/// time. They wait for each other for as long as all are alive: one that gives no sign of life for
/// the timeout makes its neighbour's call an Error that names it.
class ProcessGroup {
 public:
  /// Loads MPI and waits for the others. A process can join only once; without `mpirun` it is the
  /// only member.
  static std::unique_ptr<ProcessGroup> join(double timeoutSeconds);

  /// Without `leave` before it, `mpirun` takes the process's end for a failure, and ends the rest.
  virtual ~ProcessGroup() = default;

  virtual GroupPlace place() const = 0;

  // These two take floats on any device. All processes get the same bits.
  void broadcast(const Tensor& values, int root);
  void sum(const Tensor& values);

  /// Each process's bytes, by rank. Together they must be under 2 GiB.
  virtual std::vector<std::string> allGather(std::string_view own) = 0;

  /// Begins to write the sum of everyone's `own` to `sum`, and goes on while the caller computes.
  /// Both are contiguous floats on the CPU, and are not to be touched before `wait` has returned.
  using Ticket = int64_t;
  virtual Ticket startSum(const Tensor& own, const Tensor& sum) = 0;
  virtual void wait(Ticket ticket) = 0;

  /// The last call.
  virtual void leave() = 0;

 protected:
  virtual void broadcastOnHost(const Tensor& values, int root) = 0;
};

}  // namespace paddle
