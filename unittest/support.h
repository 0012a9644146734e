#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "math/tensor.h"
#include "utils/error.h"
#include "utils/random.h"

namespace paddle::test {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The message of the Error that `action` throws.
template <class Action>
std::string errorOf(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

inline Tensor randomTensor(const Shape& shape, uint64_t seed, float low = -1, float high = 1) {
  Tensor tensor = Tensor::empty(cpu(), shape);
  const Random random(seed);
  uint64_t index = 0;
  for (float& value : tensor.host<float>()) value = low + (high - low) * random.uniform(index++);
  return tensor;
}

/// Each value is within `tolerance` of the wanted one, relative to that once it exceeds 1.
inline ::testing::AssertionResult allClose(const Tensor& got, const Tensor& want,
                                           float tolerance = 1e-5F) {
  const std::vector<float> a = got.toVector<float>();
  const std::vector<float> b = want.toVector<float>();
  if (a.size() != b.size()) {
    return ::testing::AssertionFailure() << a.size() << " values, want " << b.size();
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (std::isinf(b[i]) || !(std::abs(a[i] - b[i]) <= tolerance * std::max(1.F, std::abs(b[i])))) {
      return ::testing::AssertionFailure() << "value " << i << " is " << a[i] << ", want " << b[i];
    }
  }
  return ::testing::AssertionSuccess();
}

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "paddle-test-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace paddle::test
