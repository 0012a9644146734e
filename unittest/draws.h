#pragma once

#include <initializer_list>

#include "utils/random.h"

namespace paddle::test {

/// The choices of one seeded trial of a property test.
class Draws {
 public:
  explicit Draws(uint64_t seed) : random_(seed) {}

  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_.below(most - least + 1, count_++));
  }
  bool oneIn(int64_t chances) { return between(1, chances) == 1; }
  uint64_t seed() { return random_.fork(count_++).key(); }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  Random random_;
  uint64_t count_ = 0;
};

}  // namespace paddle::test
