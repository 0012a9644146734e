#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace paddle {

/// Values are fed as (x - mean) * factor.
struct Scaling {
  double mean = 0;
  double factor = 1;

  bool operator==(const Scaling&) const = default;
};

/// One way to store a real number, in this machine's byte order. Sources need not be aligned.
struct NumberType {
  char kind;  ///< as in NumPy: 'b' (bool), 'i' (signed), 'u' (unsigned) or 'f' (floating)
  int64_t bytes;
  void (*toFloats)(const std::byte* source, std::span<float> values, Scaling scaling);
  void (*toDoubles)(const std::byte* source, std::span<double> values, Scaling scaling);

  bool isIntegral() const { return kind != 'f'; }
  bool isFloat32() const { return kind == 'f' && bytes == 4; }
  double valueAt(const std::byte* source, int64_t index) const;
  /// Exact, for an integral type. An unsigned value from 2^63 on keeps its bits.
  int64_t integerAt(const std::byte* source, int64_t index) const;
  void swapByteOrder(std::span<std::byte> numbers) const;
};

/// Null if there is no such type.
const NumberType* findNumberType(char kind, int64_t bytes);

/// The position of the first NaN or infinity, or the size if there is none.
size_t findNonFinite(std::span<const float> values);

/// Throws unless `value` is a whole number from 0 to `range` - 1.
int64_t toId(double value, int64_t range);

}  // namespace paddle
