#include "gserver/dataproviders/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "utils/error.h"

namespace paddle {
namespace {

/// At -O2 the compiler vectorises only loops of a known length.
constexpr size_t kLanes = 16;

struct Boolean {
  uint8_t byte;

  explicit operator float() const { return byte != 0 ? 1 : 0; }
};

/// IEEE 754 binary16.
struct Half {
  uint16_t bits;

  explicit operator float() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const float sign = bits >> 15 != 0 ? -1 : 1;
    if (exponent == 0) return sign * float(fraction) * 0x1p-24F;
    if (exponent < 31) return sign * float(fraction + 1024) * float(1 << exponent) * 0x1p-25F;
    return fraction == 0 ? sign * std::numeric_limits<float>::infinity() : std::nanf("");
  }
};

template <class Stored, class Value>
void convert(const std::byte* __restrict source, std::span<Value> values, Scaling scaling) {
  // Wide values lose their mean before they are rounded, or a large one would swamp them.
  constexpr bool fitsFloat = sizeof(Stored) <= 2 || std::is_same_v<Stored, float>;
  using Exact = std::conditional_t<fitsFloat, float, double>;
  const auto mean = Exact(scaling.mean);
  const auto factor = Exact(scaling.factor);
  const auto valueAt = [=](size_t index) {
    Stored stored;
    std::memcpy(&stored, source + index * sizeof stored, sizeof stored);
    return Value((Exact(stored) - mean) * factor);
  };

  size_t done = 0;
  for (; done + kLanes <= values.size(); done += kLanes) {
    std::array<Value, kLanes> lanes;
    for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] = valueAt(done + lane);
    std::memcpy(&values[done], lanes.data(), sizeof lanes);
  }
  for (; done < values.size(); ++done) values[done] = valueAt(done);
}

template <class Stored>
constexpr NumberType typeOf(char kind) {
  return {kind, sizeof(Stored), convert<Stored, float>, convert<Stored, double>};
}

constexpr std::array kTypes = {
    typeOf<Boolean>('b'),    typeOf<int8_t>('i'),  typeOf<int16_t>('i'),  typeOf<int32_t>('i'),
    typeOf<int64_t>('i'),    typeOf<uint8_t>('u'), typeOf<uint16_t>('u'), typeOf<uint32_t>('u'),
    typeOf<uint64_t>('u'),   typeOf<Half>('f'),    typeOf<float>('f'),    typeOf<double>('f'),
    typeOf<long double>('f')};

}  // namespace

double NumberType::valueAt(const std::byte* source, int64_t index) const {
  double value = 0;
  toDoubles(source + index * bytes, {&value, 1}, {});
  return value;
}

int64_t NumberType::integerAt(const std::byte* source, int64_t index) const {
  int64_t value = 0;
  if (bytes < int64_t{sizeof value}) return int64_t(valueAt(source, index));
  std::memcpy(&value, source + index * bytes, sizeof value);
  return value;
}

void NumberType::swapByteOrder(std::span<std::byte> numbers) const {
  if (bytes == 1) return;
  for (auto at = numbers.begin(); at != numbers.end(); at += bytes) std::reverse(at, at + bytes);
}

const NumberType* findNumberType(char kind, int64_t bytes) {
  for (const NumberType& type : kTypes) {
    if (type.kind == kind && type.bytes == bytes) return &type;
  }
  return nullptr;
}

size_t findNonFinite(std::span<const float> values) {
  size_t at = 0;
  for (; at + kLanes <= values.size(); at += kLanes) {
    int bad = 0;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      bad |= std::abs(values[at + lane]) <= std::numeric_limits<float>::max() ? 0 : 1;
    }
    if (bad != 0) break;
  }
  while (at < values.size() && std::isfinite(values[at])) ++at;
  return at;
}

int64_t toId(double value, int64_t range) {
  if (value >= 0 && value < double(range) && double(int64_t(value)) == value) return int64_t(value);
  fail("found {}; expected an id, which is a whole number from 0 to {}", value, range - 1);
}

}  // namespace paddle
