#pragma once

#include <vector>

#include "utils/random.h"

namespace paddle {

/// An even sample of a stream, and all of a short one. The same stream gives the same sample.
template <class T>
class Reservoir {
 public:
  explicit Reservoir(size_t capacity) : capacity_(capacity) {}

  void add(const T& item) {
    ++seen_;
    if (items_.size() < capacity_) return items_.push_back(item);
    if (const uint64_t at = Random(1).below(seen_, seen_); at < capacity_) items_[at] = item;
  }

  std::vector<T>& items() { return items_; }

 private:
  size_t capacity_;
  uint64_t seen_ = 0;
  std::vector<T> items_;
};

}  // namespace paddle
