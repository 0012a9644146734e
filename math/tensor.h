#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "math/shape.h"

namespace paddle {

class Device;

/// The host's own device, with the tuned kernels.
Device& cpu();

/// A device for tests that behaves as a GPU does: host code faults if it reads the memory, and the
/// kernels refuse tensors from elsewhere. It runs the plain form of every primitive.
Device& isolatedDevice();

enum class DType : uint8_t { Float32, Int64, Bool };

template <class T>
constexpr DType dtypeOf() {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, int64_t> || std::is_same_v<T, bool>);
  if (std::is_same_v<T, float>) return DType::Float32;
  return std::is_same_v<T, int64_t> ? DType::Int64 : DType::Bool;
}

constexpr int64_t bytesOf(DType type) {
  if (type == DType::Float32) return 4;
  return type == DType::Int64 ? 8 : 1;
}

/// A handle on typed memory on one device. Copies and views share the memory and keep it alive.
/// Each row is contiguous; rows may be any distance apart.
class Tensor {
 public:
  Tensor() = default;  ///< no tensor at all; converts to false

  static Tensor empty(Device& device, const Shape& shape, DType type = DType::Float32);
  static Tensor zeros(Device& device, const Shape& shape);
  /// A view of host memory that the caller keeps alive. `rowStride` counts values; 0 means packed.
  static Tensor borrow(void* data, const Shape& shape, DType type = DType::Float32,
                       int64_t rowStride = 0);
  /// The same for memory of `device` that `owner` keeps alive. It is never overwritten to save
  /// room.
  static Tensor share(std::shared_ptr<void> owner, Device& device, void* data, const Shape& shape,
                      DType type = DType::Float32, int64_t rowStride = 0);
  /// A copy of `values`, as a tensor of rank 1 on the CPU.
  template <class T>
  static Tensor of(const std::vector<T>& values) {
    return borrow(const_cast<T*>(values.data()), {std::ssize(values)}, dtypeOf<T>()).clone();
  }

  explicit operator bool() const { return device_ != nullptr; }
  Device& device() const { return *device_; }
  DType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t rows() const { return shape_.rows(); }
  int64_t cols() const { return shape_.cols(); }
  int64_t size() const { return shape_.size(); }
  int64_t rowStride() const { return rowStride_; }
  bool isContiguous() const { return rowStride_ == cols() || rows() <= 1; }
  /// No other tensor can see this memory, so it may be overwritten.
  bool isSoleOwner() const { return memory_.use_count() == 1 && !isShared_; }

  Tensor reshaped(const Shape& shape) const;
  Tensor rowRange(int64_t begin, int64_t end) const;
  Tensor columnRange(int64_t begin, int64_t end) const;

  Tensor clone() const;
  /// This tensor if it is on `device`, else a copy there.
  Tensor to(Device& device) const;
  /// Overwrites the values with those of `source`: as many, of the same type, on any device.
  void copyFrom(const Tensor& source) const;

  /// The values of a contiguous tensor on the CPU. Layers never call this; they use primitives.
  template <class T>
  std::span<T> host() const {
    return {static_cast<T*>(hostAddress(dtypeOf<std::remove_const_t<T>>())), size_t(size())};
  }
  template <class T>
  std::vector<T> toVector() const {
    std::vector<T> values(size());
    borrow(values.data(), shape_, dtypeOf<T>()).copyFrom(*this);
    return values;
  }

  /// Where the first value is. Only the tensor's own device can follow this address.
  void* address() const { return address_; }

 private:
  void* hostAddress(DType expected) const;

  std::shared_ptr<void> memory_;
  std::byte* address_ = nullptr;
  Device* device_ = nullptr;
  Shape shape_;
  int64_t rowStride_ = 0;
  DType type_ = DType::Float32;
  bool isShared_ = false;
};

enum class Write : uint8_t { Assign, Add };

/// Where a primitive puts a result: over the tensor's values, or added to them.
struct Target {
  Target() = default;
  Target(Tensor tensor, Write write = Write::Assign) : tensor(std::move(tensor)), write(write) {}

  explicit operator bool() const { return static_cast<bool>(tensor); }

  Tensor tensor;
  Write write = Write::Assign;
};

inline Target addTo(Tensor tensor) { return {std::move(tensor), Write::Add}; }

}  // namespace paddle
