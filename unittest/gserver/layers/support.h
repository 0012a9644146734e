#pragma once

#include "unittest/gserver/network_support.h"

namespace paddle::test {

inline auto near(const std::vector<float>& want) {
  return ::testing::Pointwise(::testing::FloatNear(1e-5F), want);
}

inline Argument sparseRows(int64_t width, const std::vector<int64_t>& offsets,
                           const std::vector<int64_t>& columns,
                           const std::vector<float>& values = {}) {
  const Tensor given = values.empty() ? Tensor() : dense(std::ssize(values), values).value;
  return {.sparse = {Ragged(offsets), Tensor::of(columns), given, width}};
}

}  // namespace paddle::test
