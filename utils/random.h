#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace paddle {

/// A counter-based stream (Philox). Number `index` depends only on the key, so a stream has no
/// state to save and threads can draw in any order.
class Random {
 public:
  explicit Random(uint64_t key) : key_(key) {}

  /// An independent stream for one purpose, pass or batch.
  Random fork(std::string_view purpose) const;
  Random fork(uint64_t number) const;

  uint64_t key() const { return key_; }

  float uniform(uint64_t index) const;  ///< in [0, 1)
  float normal(uint64_t index) const;
  uint64_t below(uint64_t limit, uint64_t index) const;
  std::vector<int64_t> permutation(int64_t count) const;

 private:
  std::array<uint32_t, 4> block(uint64_t index) const;

  uint64_t key_;
};

}  // namespace paddle
