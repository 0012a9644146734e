#include "convert/graph/constants.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "math/tensor_math.h"

namespace paddle::convert {
namespace {

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_same_v<To, int64_t> && std::is_floating_point_v<From>) {
    if (std::isnan(value)) return 0;
    if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
    if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  }
  return static_cast<To>(value);
}

template <class Action>
void withValues(const Tensor& tensor, const Action& action) {
  if (tensor.type() == DType::Float32) return action(tensor.host<float>());
  if (tensor.type() == DType::Int64) return action(tensor.host<int64_t>());
  action(tensor.host<bool>());
}

template <class T>
std::vector<T> valuesOf(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  withValues(tensor, [&]<class Held>(std::span<Held> held) {
    std::transform(held.begin(), held.end(), values.begin(), converted<T, Held>);
  });
  return values;
}

template <class T>
Tensor tensorOfValues(const std::vector<T>& values, const Lengths& dims, DType type) {
  Tensor tensor = Tensor::empty(cpu(), shapeOfTensor(dims), type);
  withValues(tensor, [&]<class Held>(std::span<Held> held) {
    std::transform(values.begin(), values.end(), held.begin(), converted<Held, T>);
  });
  return tensor;
}

}  // namespace

std::string nameOfType(DType type) {
  if (type == DType::Float32) return "float32";
  return type == DType::Int64 ? "int64" : "bool";
}

std::string describe(const ValueInfo& value) {
  return nameOfType(value.type) + textOfLengths(value.dims);
}

Lengths integersOf(const Tensor& tensor) { return valuesOf<int64_t>(tensor); }

std::vector<double> numbersOf(const Tensor& tensor) { return valuesOf<double>(tensor); }

Tensor tensorOfIntegers(const Lengths& values, const Lengths& dims, DType type) {
  return tensorOfValues(values, dims, type);
}

Tensor tensorOfNumbers(const std::vector<double>& values, const Lengths& dims, DType type) {
  return tensorOfValues(values, dims, type);
}

Tensor takenFrom(const Tensor& tensor, const Lengths& places, const Lengths& dims, int64_t run) {
  Tensor result = Tensor::empty(cpu(), shapeOfTensor(dims), tensor.type());
  const int64_t bytes = run * bytesOf(tensor.type());
  auto* next = static_cast<std::byte*>(result.address());
  for (const int64_t place : places) {
    std::memcpy(next, static_cast<const std::byte*>(tensor.address()) + place * bytes, bytes);
    next += bytes;
  }
  return result;
}

Tensor broadcastTo(const Tensor& tensor, const Lengths& dims) {
  const Shape shape = shapeOfTensor(dims);
  if (shape.size() == tensor.size()) return tensor.reshaped(shape);
  return packedCopy(broadcastView(tensor, shape));
}

}  // namespace paddle::convert
