#include "trainer/cluster/cores.h"

#include <sched.h>

#include <algorithm>

#include "math/cpu/threads.h"
#include "trainer/cluster/launched.h"

namespace paddle {
namespace {

/// Among the job's trainers on this machine.
GroupPlace placeOnMachine(GroupPlace inJob) {
  const char* rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  const char* size = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (rank == nullptr || size == nullptr) return isLaunched() ? inJob : GroupPlace();
  if (std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr) return {};
  return {static_cast<int>(std::strtol(rank, nullptr, 10)),
          static_cast<int>(std::strtol(size, nullptr, 10))};
}

}  // namespace

void takeShareOfCores(GroupPlace inJob, int threads) {
  const auto [rank, size] = placeOnMachine(inJob);
  if (size <= 1) return;
  if (threads == 0) setThreadCount(std::max(1, availableCores() / size));

  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const int each = CPU_COUNT(&allowed) / size;
  if (each < threadCount()) return;
  cpu_set_t own;
  CPU_ZERO(&own);
  for (int core = 0, seen = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && seen++ / each == rank) CPU_SET(core, &own);
  }
  sched_setaffinity(0, sizeof own, &own);
}

}  // namespace paddle
