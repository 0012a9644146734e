#pragma once

#include <cstddef>
#include <cstdint>

namespace paddle {

/// A range of addresses of which a growing first part is usable. That part starts as zeros, and
/// takes memory, in huge pages, only where it is written.
class ReservedMemory {
 public:
  explicit ReservedMemory(int64_t mostBytes);
  ReservedMemory(const ReservedMemory&) = delete;
  ~ReservedMemory();

  std::byte* data() const { return data_; }

  /// Makes at least so many bytes usable. An Error if the system cannot promise them.
  void provide(int64_t bytes);
  /// Gives back the memory of bytes that will not be used again.
  void releaseBefore(int64_t end);

 private:
  int64_t mappedBytes_;
  void* mapping_;
  std::byte* data_;
  int64_t provided_ = 0;
  int64_t released_ = 0;
};

}  // namespace paddle
