#include "utils/random.h"

#include <xxhash.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "utils/philox.h"

namespace paddle {

Random Random::fork(std::string_view purpose) const {
  return Random(XXH64(purpose.data(), purpose.size(), key_));
}

Random Random::fork(uint64_t number) const { return Random(XXH64(&number, sizeof number, ~key_)); }

std::array<uint32_t, 4> Random::block(uint64_t index) const {
  const auto words = randomBlock(key_, index);
  return {words.v[0], words.v[1], words.v[2], words.v[3]};
}

float Random::uniform(uint64_t index) const { return unitFloat(block(index / 4)[index % 4]); }

float Random::normal(uint64_t index) const {
  const auto words = block(index);
  const float radius = std::sqrt(-2 * std::log(1 - unitFloat(words[0])));
  return radius * std::cos(2 * std::numbers::pi_v<float> * unitFloat(words[1]));
}

uint64_t Random::below(uint64_t limit, uint64_t index) const {
  const auto words = block(index);
  return (uint64_t{words[0]} << 32 | words[1]) % limit;
}

std::vector<int64_t> Random::permutation(int64_t count) const {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1, i)]);
  return order;
}

}  // namespace paddle
