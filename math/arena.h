#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace paddle {

/// One device's memory. A block that is given back waits for the next request that it fits, latest
/// first since that one is still in the cache; so a steady batch asks the system for nothing. A
/// block serves requests down to half its size, and a new one replaces an idle one that it has
/// outgrown, so batches of many sizes need little more than the largest does.
///
/// Threads that work in parallel each have blocks of their own. So they do not wait for one lock,
/// or write to memory that is in another core's cache.
class Arena {
 public:
  /// `acquire` returns null when the device is out of memory. That Error then names `place`.
  Arena(std::function<void*(int64_t bytes)> acquire, std::function<void(void*)> release,
        std::string place = {});
  ~Arena();

  std::shared_ptr<void> allocate(int64_t bytes);

  /// Returns the blocks that are not in use to the system.
  void trim();

  /// Makes the blocks that requests get from now on depend only on which are idle.
  void sortIdle();

  /// Bytes held from the system, in use or not.
  int64_t reservedBytes() const;
  /// Bytes that tensors hold now.
  int64_t usedBytes() const;

 private:
  struct Block;
  struct Shelf;

  Shelf& shelfFor(int64_t bytes);
  Block take(Shelf& shelf, int64_t bytes);
  int64_t total(int64_t Shelf::*bytes) const;

  std::function<void*(int64_t)> acquire_;
  std::function<void(void*)> release_;
  std::mutex systemMutex_;  // around those two
  std::string place_;
  std::vector<Shelf> shelves_;
};

}  // namespace paddle
