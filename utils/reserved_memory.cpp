#include "utils/reserved_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "utils/error.h"

namespace paddle {
namespace {

constexpr int64_t kHugePage = 2 << 20;

int64_t roundedUp(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

ReservedMemory::ReservedMemory(int64_t mostBytes)
    : mappedBytes_(roundedUp(mostBytes, kHugePage) + kHugePage),
      mapping_(mmap(nullptr, mappedBytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  require(mapping_ != MAP_FAILED, "out of memory: addresses for {} MiB cannot be reserved",
          mappedBytes_ >> 20);
  const auto address = reinterpret_cast<int64_t>(mapping_);
  data_ = static_cast<std::byte*>(mapping_) + (roundedUp(address, kHugePage) - address);
  madvise(mapping_, mappedBytes_, MADV_HUGEPAGE);
}

ReservedMemory::~ReservedMemory() { munmap(mapping_, mappedBytes_); }

void ReservedMemory::provide(int64_t bytes) {
  if (bytes <= provided_) return;
  // A page can be huge only if all of it is usable when it is first written.
  const int64_t end = roundedUp(bytes, bytes >= 16 * kHugePage ? kHugePage : getpagesize());
  require(mprotect(data_ + provided_, end - provided_, PROT_READ | PROT_WRITE) == 0,
          "out of memory: {} MiB more are needed", (end - provided_) >> 20);
  provided_ = end;
}

void ReservedMemory::releaseBefore(int64_t end) {
  end -= end % kHugePage;
  if (end <= released_) return;
  madvise(data_ + released_, end - released_, MADV_DONTNEED);
  released_ = end;
}

}  // namespace paddle
