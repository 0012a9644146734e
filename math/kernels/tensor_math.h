#pragma once

// The kernels of math/tensor_math.h. Each call computes one value.

#include <cmath>
#include <cstdint>

#include "utils/host_device.h"

namespace paddle {

/// Functions of floats that a Formula has no instruction for.
enum class LibraryFunction : uint8_t { Sin, Cos, Floor, Ceil, Round, Power, FloorDivide, Modulo };

enum class IntegerFunction : uint8_t {
  First,
  Negative,
  Abs,
  Sign,
  Square,
  Add,
  Subtract,
  Multiply,
  FloorDivide,
  Modulo,
  Power,
  Maximum,
  Minimum,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  Clip,
  Where,
};

enum class AxisReduction : uint8_t { Sum, Max, Min };

/// A value for each call, or with a step of 0 one for all.
template <class T>
struct SpreadValues {
  const T* data;
  int64_t step;

  PADDLE_HOST_DEVICE T operator[](int64_t index) const { return data[index * step]; }
};

struct ApplyLibraryFunction {
  static constexpr int kValue = -1;

  SpreadValues<float> a, b;
  float* result;
  LibraryFunction function;
  int slopeOf;  ///< the operand whose derivative is wanted, or kValue

  PADDLE_HOST_DEVICE static float modulo(float x, float y) {
    const float rest = fmodf(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
  }
  PADDLE_HOST_DEVICE static float floorDivide(float x, float y) {
    return y == 0 ? x / y : rintf((x - modulo(x, y)) / y);
  }

  PADDLE_HOST_DEVICE float value(float x, float y) const {
    // clang-format off
    switch (function) {
      case LibraryFunction::Sin: return sinf(x);
      case LibraryFunction::Cos: return cosf(x);
      case LibraryFunction::Floor: return floorf(x);
      case LibraryFunction::Ceil: return ceilf(x);
      case LibraryFunction::Round: return rintf(x);
      case LibraryFunction::Power: return powf(x, y);
      case LibraryFunction::FloorDivide: return floorDivide(x, y);
      case LibraryFunction::Modulo: return modulo(x, y);
    }
    // clang-format on
    return NAN;
  }

  PADDLE_HOST_DEVICE float slope(float x, float y) const {
    if (function == LibraryFunction::Sin) return cosf(x);
    if (function == LibraryFunction::Cos) return -sinf(x);
    if (function == LibraryFunction::Modulo) return slopeOf == 0 ? 1 : -floorDivide(x, y);
    if (function != LibraryFunction::Power) return 0;
    if (slopeOf == 0) return y == 0 ? 0 : y * powf(x, y - 1);
    return x == 0 ? 0 : powf(x, y) * logf(x);
  }

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    result[i] = slopeOf == kValue ? value(a[i], b[i]) : slope(a[i], b[i]);
  }
};

/// As in NumPy, results wrap round, and dividing by 0 gives 0.
struct ApplyIntegerFunction {
  SpreadValues<int64_t> a, b, c;
  int64_t* result;
  IntegerFunction function;

  PADDLE_HOST_DEVICE static int64_t times(int64_t x, int64_t y) {
    return int64_t(uint64_t(x) * uint64_t(y));
  }
  PADDLE_HOST_DEVICE static int64_t modulo(int64_t x, int64_t y) {
    const int64_t rest = y == 0 || y == -1 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
  }
  PADDLE_HOST_DEVICE static int64_t floorDivide(int64_t x, int64_t y) {
    if (y == 0 || y == -1) return times(x, y);
    return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
  }
  PADDLE_HOST_DEVICE static int64_t power(int64_t x, int64_t y) {
    if (y < 0 && x != 1 && x != -1) return 0;
    int64_t product = 1;
    for (auto bits = uint64_t(y); bits != 0; bits /= 2, x = times(x, x)) {
      if (bits % 2 == 1) product = times(product, x);
    }
    return product;
  }
  PADDLE_HOST_DEVICE static int64_t larger(int64_t x, int64_t y) { return x < y ? y : x; }
  PADDLE_HOST_DEVICE static int64_t smaller(int64_t x, int64_t y) { return y < x ? y : x; }

  PADDLE_HOST_DEVICE int64_t value(int64_t x, int64_t y, int64_t z) const {
    // clang-format off
    switch (function) {
      case IntegerFunction::First: return x;
      case IntegerFunction::Negative: return times(x, -1);
      case IntegerFunction::Abs: return x < 0 ? times(x, -1) : x;
      case IntegerFunction::Sign: return smaller(larger(x, -1), 1);
      case IntegerFunction::Square: return times(x, x);
      case IntegerFunction::Add: return int64_t(uint64_t(x) + uint64_t(y));
      case IntegerFunction::Subtract: return int64_t(uint64_t(x) - uint64_t(y));
      case IntegerFunction::Multiply: return times(x, y);
      case IntegerFunction::FloorDivide: return floorDivide(x, y);
      case IntegerFunction::Modulo: return modulo(x, y);
      case IntegerFunction::Power: return power(x, y);
      case IntegerFunction::Maximum: return larger(x, y);
      case IntegerFunction::Minimum: return smaller(x, y);
      case IntegerFunction::Less: return x < y;
      case IntegerFunction::LessEqual: return x <= y;
      case IntegerFunction::Greater: return x > y;
      case IntegerFunction::GreaterEqual: return x >= y;
      case IntegerFunction::Equal: return x == y;
      case IntegerFunction::NotEqual: return x != y;
      case IntegerFunction::Clip: return smaller(larger(x, y), z);
      case IntegerFunction::Where: return x != 0 ? y : z;
    }
    // clang-format on
    return 0;
  }

  PADDLE_HOST_DEVICE void operator()(int64_t i) const { result[i] = value(a[i], b[i], c[i]); }
};

template <class From, class To>
struct ConvertValues {
  const From* source;
  To* result;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const { result[i] = static_cast<To>(source[i]); }
};

/// Rounds towards 0. What no integer can hold becomes the lowest one.
struct TruncateValues {
  const float* source;
  int64_t* result;

  PADDLE_HOST_DEVICE void operator()(int64_t i) const {
    result[i] = fabsf(source[i]) < 0x1p63F ? static_cast<int64_t>(source[i]) : INT64_MIN;
  }
};

/// Along the middle axis of [outer, length, inner]. An extreme is the first NaN, if there is one,
/// and else the first of its equals.
template <class T, class Total>
struct ReduceMiddleAxis {
  const T* source;
  T* values;        ///< either of these two may be null
  int64_t* places;  ///< of the extremes
  int64_t length, inner;
  AxisReduction reduction;

  PADDLE_HOST_DEVICE void operator()(int64_t index) const {
    const T* line = source + index / inner * length * inner + index % inner;
    if (reduction == AxisReduction::Sum) {
      Total total = 0;
      for (int64_t i = 0; i < length; ++i) total += static_cast<Total>(line[i * inner]);
      values[index] = static_cast<T>(total);
      return;
    }
    int64_t place = 0;
    T best = line[0];
    for (int64_t i = 1; i < length && !std::isnan(static_cast<float>(best)); ++i) {
      const T next = line[i * inner];
      if (reduction == AxisReduction::Max ? next <= best : next >= best) continue;
      best = next;
      place = i;
    }
    if (values != nullptr) values[index] = best;
    if (places != nullptr) places[index] = place;
  }
};

}  // namespace paddle
