#include "math/arena.h"

#include <algorithm>
#include <bit>

#include "math/cpu/threads.h"
#include "utils/error.h"

#if defined(__SANITIZE_ADDRESS__) && defined(__clang__)
#include <sanitizer/allocator_interface.h>
#include <sanitizer/asan_interface.h>
#endif

namespace paddle {
namespace {

constexpr int kOwnShelves = 64;
/// A larger block is in no core's cache for long, and costs too much to keep for one thread.
constexpr int64_t kLargestOwnBlock = 4 << 20;

/// Eight classes between powers of two: batches of similar size share blocks, at 1/8 in waste.
int64_t sizeClass(int64_t bytes) {
  const int64_t step = std::max<int64_t>(64, std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return std::max<int64_t>(1, (bytes + step - 1) / step) * step;
}

/// Or the address sanitizer would take idle blocks, and the spare ends of the others, for usable.
void markUsable([[maybe_unused]] void* block, [[maybe_unused]] int64_t bytes) {
#if defined(__SANITIZE_ADDRESS__) && defined(__clang__)
  if (__sanitizer_get_ownership(block) == 0) return;  // it is not the host's
  ASAN_POISON_MEMORY_REGION(block, __sanitizer_get_allocated_size(block));
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
#endif
}

}  // namespace

struct Arena::Block {
  void* memory = nullptr;
  int64_t bytes = 0;
};

struct alignas(128) Arena::Shelf {
  mutable std::mutex mutex;
  std::map<int64_t, std::vector<void*>> idle;  // by size
  int64_t reserved = 0;
  int64_t used = 0;

  Block takeIdle(int64_t least, int64_t most) {
    for (auto size = idle.lower_bound(least); size != idle.end() && size->first <= most; ++size) {
      if (size->second.empty()) continue;
      const Block block{size->second.back(), size->first};
      size->second.pop_back();
      return block;
    }
    return {};
  }
};

Arena::Arena(std::function<void*(int64_t)> acquire, std::function<void(void*)> release,
             std::string place)
    : acquire_(std::move(acquire)),
      release_(std::move(release)),
      place_(std::move(place)),
      shelves_(1 + kOwnShelves) {}

Arena::~Arena() = default;

Arena::Shelf& Arena::shelfFor(int64_t bytes) {
  const int thread = bytes <= kLargestOwnBlock ? placeInTeam() : -1;
  return shelves_[thread < 0 ? 0 : 1 + thread % kOwnShelves];
}

std::shared_ptr<void> Arena::allocate(int64_t bytes) {
  Shelf& shelf = shelfFor(bytes);
  Block block = take(shelf, sizeClass(bytes));
  if (block.memory == nullptr) {
    trim();
    block = take(shelf, block.bytes);
  }
  if (block.memory == nullptr) {
    fail("out of memory{}: {} MiB more are needed, and {} MiB are in use",
         place_.empty() ? "" : " on " + place_, block.bytes >> 20, reservedBytes() >> 20);
  }
  markUsable(block.memory, bytes);
  return {block.memory, [&shelf, size = block.bytes](void* returned) {
            markUsable(returned, 0);
            const std::lock_guard lock(shelf.mutex);
            shelf.idle[size].push_back(returned);
            shelf.used -= size;
          }};
}

Arena::Block Arena::take(Shelf& shelf, int64_t bytes) {
  const std::lock_guard lock(shelf.mutex);
  if (const Block fitting = shelf.takeIdle(bytes, 2 * bytes); fitting.memory != nullptr) {
    shelf.used += fitting.bytes;
    return fitting;
  }
  const std::lock_guard systemLock(systemMutex_);
  if (const Block outgrown = shelf.takeIdle(bytes / 2 + 1, bytes); outgrown.memory != nullptr) {
    release_(outgrown.memory);
    shelf.reserved -= outgrown.bytes;
  }
  const Block block{acquire_(bytes), bytes};
  if (block.memory == nullptr) return block;
  shelf.reserved += bytes;
  shelf.used += bytes;
  return block;
}

void Arena::trim() {
  for (Shelf& shelf : shelves_) {
    const std::lock_guard lock(shelf.mutex);
    const std::lock_guard systemLock(systemMutex_);
    for (auto& [blockBytes, blocks] : shelf.idle) {
      for (void* block : blocks) release_(block);
      shelf.reserved -= blockBytes * std::ssize(blocks);
    }
    shelf.idle.clear();
  }
}

void Arena::sortIdle() {
  for (Shelf& shelf : shelves_) {
    const std::lock_guard lock(shelf.mutex);
    for (auto& [blockBytes, blocks] : shelf.idle) std::ranges::sort(blocks);
  }
}

int64_t Arena::reservedBytes() const { return total(&Shelf::reserved); }

int64_t Arena::usedBytes() const { return total(&Shelf::used); }

int64_t Arena::total(int64_t Shelf::*bytes) const {
  int64_t sum = 0;
  for (const Shelf& shelf : shelves_) {
    const std::lock_guard lock(shelf.mutex);
    sum += shelf.*bytes;
  }
  return sum;
}

}  // namespace paddle
