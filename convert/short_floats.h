#pragma once

// The two kinds of floats of 16 bits that models store.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace paddle::convert {

inline float widenedHalf(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float size = std::ldexp(static_cast<float>(exponent == 0 ? fraction : 1024 + fraction),
                          std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

inline float widenedBrainFloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace paddle::convert
