#pragma once

#include <limits>
#include <string_view>

#include "utils/error.h"

namespace paddle {

// Settings are doubles, but reach the kernels as floats; these checks use a float's range.

inline void requireFinite(std::string_view name, double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  require(-kLargest <= value && value <= kLargest, "{} is {}; expected a finite number", name,
          value);
}

inline void requireNonNegative(std::string_view name, double value) {
  requireFinite(name, value);
  require(value >= 0, "{} is {}; expected 0 or more", name, value);
}

inline void requirePositive(std::string_view name, double value) {
  requireFinite(name, value);
  require(value >= std::numeric_limits<float>::min(), "{} is {}; expected more than 0", name,
          value);
}

inline void requireFraction(std::string_view name, double value) {
  require(value >= 0 && value < 1, "{} is {}; expected at least 0 and less than 1", name, value);
}

}  // namespace paddle
