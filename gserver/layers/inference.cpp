#include "gserver/layers/inference.h"

#include <fmt/format.h>

#include "utils/error.h"

namespace paddle {

int64_t checkedProduct(std::initializer_list<int64_t> lengths) {
  int64_t product = 1;
  for (const int64_t length : lengths) {
    if (__builtin_mul_overflow(product, length, &product) || product > kLargestParameter) {
      fail("{} values are past the limit of {}", fmt::join(lengths, " x "), kLargestParameter);
    }
  }
  return product;
}

int64_t Inference::givenSize() const {
  require(config.size() > 0, "it has no size; expected one of at least 1");
  require(config.size() <= kWidestRow, "its size is {}; the limit is {}", config.size(),
          kWidestRow);
  return static_cast<int64_t>(config.size());
}

const ValueShape& Inference::dense(int input) const {
  require(inputs[input].kind != ValueShape::Kind::Ids,
          "input '{}' holds ids; expected dense values", inputName(input));
  return inputs[input];
}

void Inference::expectSequence(int input, int levels) const {
  const int found = inputs[input].sequenceLevels;
  require(found == ValueShape::kUnknownLevels || found >= levels, "input '{}' is {}; expected {}",
          inputName(input), found == 0 ? "no sequence" : "a plain sequence",
          levels == 1 ? "a sequence" : "a nested one");
}

void Inference::expectIds(int input) const {
  const ValueShape::Kind kind = inputs[input].kind;
  require(kind == ValueShape::Kind::Ids || kind == ValueShape::Kind::Unknown,
          "input '{}' holds {} values; expected ids, one integer for each row", inputName(input),
          kind == ValueShape::Kind::Dense ? "dense" : "sparse");
}

void Inference::expectSize(int input, int64_t size, std::string_view why) const {
  require(inputs[input].size == size, "input '{}' has size {}; expected {}, {}", inputName(input),
          inputs[input].size, size, why);
}

}  // namespace paddle
