#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace paddle {

constexpr int kMostThreads = 1024;

/// The cores that this process may use, by its CPU affinity and its control group's quota.
int availableCores();

/// Under `OMP_PROC_BIND`, OpenMP has tied the main thread to one core, and a program that it starts
/// would have only that one. Call this before `exec`; it is safe after `fork`.
void untieFromCore();

/// The threads that compute for the calling thread: `availableCores()` until it is set.
int threadCount();
void setThreadCount(int count);

/// While one lives, `threadCount()` is 1 for the calling thread, and for the libraries it calls.
class OnThisThread {
 public:
  OnThisThread();
  OnThisThread(const OnThisThread&) = delete;
  ~OnThisThread();

 private:
  int chosenBefore_;
  int openMpBefore_;
};

/// The instruction set that the vector kernels chose on this machine, such as "AVX2".
std::string vectorInstructionSet();

/// While one lives, the calling thread and its compute threads read and write denormals as zero:
/// they cost a hundred cycles each, and optimizer state decays into them. The caller's mode returns
/// afterwards.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  unsigned callersMode_;
};

/// The calling thread's number while it does its share of parallel work; otherwise -1.
int placeInTeam();

/// How many threads are worth starting for `work` simple operations.
int threadsFor(int64_t work);

/// Splits [0, count) evenly and calls `body(share, begin, end)` for each of `shares` at once.
/// The body must not throw.
void parallelFor(int64_t count, int shares,
                 const std::function<void(int share, int64_t begin, int64_t end)>& body);

/// Items from 0 up to a count, for threads that work at once. Each starts with its even share; when
/// that is done, it takes items from the others' ends, so one slow core holds nobody up.
class SharedItems {
 public:
  SharedItems(int64_t count, int threads);

  /// Calls `body(item)` until none is left.
  void work(int thread, const std::function<void(int64_t item)>& body);

 private:
  struct alignas(128) Share {
    int64_t begin;
    std::atomic<int64_t> left, end;
  };

  std::vector<Share> shares_;
};

}  // namespace paddle
