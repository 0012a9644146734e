#include "math/arena.h"

#include <algorithm>
#include <bit>

#include "utils/error.h"

namespace paddle {
namespace {

/// Eight classes between powers of two: batches of similar size share blocks, at 1/8 in waste.
int64_t sizeClass(int64_t bytes) {
  const int64_t step = std::max<int64_t>(64, std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return std::max<int64_t>(1, (bytes + step - 1) / step) * step;
}

}  // namespace

std::shared_ptr<void> Arena::allocate(int64_t bytes) {
  Block block = take(sizeClass(bytes));
  if (block.memory == nullptr) {
    trim();
    block = take(block.bytes);
  }
  if (block.memory == nullptr) {
    fail("out of memory{}: {} MiB more are needed, and {} MiB are in use",
         place_.empty() ? "" : " on " + place_, block.bytes >> 20, reservedBytes() >> 20);
  }
  return {block.memory, [this, size = block.bytes](void* returned) {
            const std::lock_guard lock(mutex_);
            idle_[size].push_back(returned);
            used_ -= size;
          }};
}

Arena::Block Arena::take(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto takeIdle = [&](int64_t least, int64_t most) {
    for (auto size = idle_.lower_bound(least); size != idle_.end() && size->first <= most; ++size) {
      if (size->second.empty()) continue;
      const Block block{size->second.back(), size->first};
      size->second.pop_back();
      return block;
    }
    return Block{};
  };
  if (const Block fitting = takeIdle(bytes, 2 * bytes); fitting.memory != nullptr) {
    used_ += fitting.bytes;
    return fitting;
  }
  if (const Block outgrown = takeIdle(bytes / 2 + 1, bytes); outgrown.memory != nullptr) {
    release_(outgrown.memory);
    reserved_ -= outgrown.bytes;
  }
  const Block block{acquire_(bytes), bytes};
  if (block.memory == nullptr) return block;
  reserved_ += bytes;
  used_ += bytes;
  return block;
}

void Arena::trim() {
  const std::lock_guard lock(mutex_);
  for (auto& [blockBytes, blocks] : idle_) {
    for (void* block : blocks) release_(block);
    reserved_ -= blockBytes * std::ssize(blocks);
  }
  idle_.clear();
}

void Arena::sortIdle() {
  const std::lock_guard lock(mutex_);
  for (auto& [blockBytes, blocks] : idle_) std::ranges::sort(blocks);
}

int64_t Arena::reservedBytes() const {
  const std::lock_guard lock(mutex_);
  return reserved_;
}

int64_t Arena::usedBytes() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

}  // namespace paddle
