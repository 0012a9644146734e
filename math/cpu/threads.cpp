#include "math/cpu/threads.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "utils/error.h"

#ifdef __SSE__
#include <pmmintrin.h>
#endif

namespace paddle {
namespace {

// Starting and joining threads costs a few microseconds; this is about twice that in work.
constexpr int64_t kWorkPerThread = 1 << 16;

thread_local int chosenThreads = 0;

#ifdef __SSE__
constexpr unsigned kFlushBits = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
unsigned floatMode() { return _mm_getcsr(); }
void setFloatMode(unsigned mode) { _mm_setcsr(mode); }
#else
constexpr unsigned kFlushBits = 1U << 24;  // FZ in AArch64's control register
unsigned floatMode() { return __builtin_aarch64_get_fpcr(); }
void setFloatMode(unsigned mode) { __builtin_aarch64_set_fpcr(mode); }
#endif

double coresAllowed(std::istream& quotaSource, std::istream& periodSource) {
  double quota = 0;
  double period = 0;
  const bool isLimited = quotaSource >> quota && periodSource >> period && quota > 0;
  return isLimited ? quota / period : INFINITY;
}

/// The tightest quota on this process's control group or on one above it.
double coreQuota() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::ifstream version1Quota(root / "cpu/cpu.cfs_quota_us");
  std::ifstream version1Period(root / "cpu/cpu.cfs_period_us");
  double cores = coresAllowed(version1Quota, version1Period);

  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      std::ifstream limit(root / group / "cpu.max");
      cores = std::min(cores, coresAllowed(limit, limit));
      if (group.empty()) break;
    }
  }
  return cores;
}

}  // namespace

int availableCores() {
  static const double quota = std::ceil(coreQuota());
  return static_cast<int>(std::min<double>(omp_get_num_procs(), quota));
}

void untieFromCore() {
  cpu_set_t all;
  CPU_ZERO(&all);
  for (int place = 0; place < omp_get_num_places(); ++place) {
    int cores[CPU_SETSIZE];
    const int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) return;
    omp_get_place_proc_ids(place, cores);
    for (int i = 0; i < count; ++i) CPU_SET(cores[i], &all);
  }
  if (CPU_COUNT(&all) > 0) sched_setaffinity(0, sizeof all, &all);
}

int threadCount() {
  if (chosenThreads == 0) setThreadCount(std::min(availableCores(), omp_get_max_threads()));
  return chosenThreads;
}

void setThreadCount(int count) {
  require(count >= 1 && count <= kMostThreads, "the thread count is {}; expected 1 to {}", count,
          kMostThreads);
  chosenThreads = count;
  omp_set_num_threads(count);
}

OnThisThread::OnThisThread() : chosenBefore_(chosenThreads), openMpBefore_(omp_get_max_threads()) {
  setThreadCount(1);
}

OnThisThread::~OnThisThread() {
  chosenThreads = chosenBefore_;
  omp_set_num_threads(openMpBefore_);
}

FlushDenormals::FlushDenormals() : callersMode_(floatMode()) {
  // The workers keep the mode, so they are woken only when the team changes.
  thread_local int flushedTeam = 1;
  if (flushedTeam != threadCount()) {
    flushedTeam = threadCount();
#pragma omp parallel
    setFloatMode(floatMode() | kFlushBits);
  }
  setFloatMode(callersMode_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() { setFloatMode(callersMode_); }

int placeInTeam() { return omp_in_parallel() != 0 ? omp_get_thread_num() : -1; }

int threadsFor(int64_t work) {
  return static_cast<int>(std::clamp<int64_t>(work / kWorkPerThread, 1, threadCount()));
}

void parallelFor(int64_t count, int shares,
                 const std::function<void(int, int64_t, int64_t)>& body) {
  if (shares <= 1) return body(0, 0, count);
    // Always the whole team: OpenMP ends the threads that a smaller one leaves out.
#pragma omp parallel for schedule(static)
  for (int share = 0; share < shares; ++share) {
    body(share, count * share / shares, count * (share + 1) / shares);
  }
}

SharedItems::SharedItems(int64_t count, int threads) : shares_(threads) {
  for (int i = 0; i < threads; ++i) {
    Share& share = shares_[i];
    share.begin = count * i / threads;
    share.end = count * (i + 1) / threads;
    share.left = share.end - share.begin;
  }
}

/// The owner goes up and the others down. Only one who counts an item off may take one, so they
/// never meet.
void SharedItems::work(int thread, const std::function<void(int64_t)>& body) {
  Share& own = shares_[thread];
  for (int64_t item = own.begin; own.left-- > 0; ++item) body(item);
  for (size_t step = 1; step < shares_.size(); ++step) {
    Share& other = shares_[(thread + step) % shares_.size()];
    if (other.left <= 0) continue;  // a read leaves the line with its owner
    while (other.left-- > 0) body(--other.end);
  }
}

}  // namespace paddle
