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
  const int64_t blockBytes = sizeClass(bytes);
  void* block = take(blockBytes);
  if (block == nullptr) {
    trim();
    block = take(blockBytes);
  }
  if (block == nullptr) {
    fail("out of memory: {} MiB more are needed, and {} MiB are in use", blockBytes >> 20,
         reservedBytes() >> 20);
  }
  return {block, [this, blockBytes](void* returned) {
            const std::lock_guard lock(mutex_);
            idle_[blockBytes].push_back(returned);
          }};
}

void* Arena::take(int64_t blockBytes) {
  const std::lock_guard lock(mutex_);
  std::vector<void*>& idle = idle_[blockBytes];
  if (!idle.empty()) {
    void* block = idle.back();
    idle.pop_back();
    return block;
  }
  void* block = acquire_(blockBytes);
  if (block != nullptr) reserved_ += blockBytes;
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

int64_t Arena::reservedBytes() const {
  const std::lock_guard lock(mutex_);
  return reserved_;
}

}  // namespace paddle
