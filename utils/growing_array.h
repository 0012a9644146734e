#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

namespace paddle {

/// Zeroed pages straight from the system, huge ones where they fit. They take memory once written.
class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept { *this = std::move(other); }
  Pages& operator=(Pages&& other) noexcept {
    std::swap(address_, other.address_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Pages();

  void* address() const { return address_; }
  size_t bytes() const { return bytes_; }
  /// The address may change, but nothing is copied.
  void growTo(size_t bytes);

 private:
  void* address_ = nullptr;
  size_t bytes_ = 0;
};

/// Unlike a vector, this never holds an old and a new copy at once. New items start as zero bytes.
template <class T>
class GrowingArray {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit GrowingArray(int64_t size = 0) { extend(size); }

  int64_t size() const { return size_; }
  T& operator[](int64_t index) { return static_cast<T*>(pages_.address())[index]; }
  const T& operator[](int64_t index) const { return static_cast<T*>(pages_.address())[index]; }
  std::span<const T> items() const { return {static_cast<T*>(pages_.address()), size_t(size_)}; }

  void extend(int64_t count) {
    const size_t bytes = (size_ + count) * sizeof(T);
    if (bytes > pages_.bytes()) pages_.growTo(std::max(bytes, pages_.bytes() * 3 / 2));
    size_ += count;
  }
  void append(const T& item) {
    extend(1);
    (*this)[size_ - 1] = item;
  }
  /// Overwrites an item with the last one, which it removes.
  void replaceByLast(int64_t index) {
    (*this)[index] = (*this)[size_ - 1];
    (*this)[--size_] = {};
  }

 private:
  Pages pages_;
  int64_t size_ = 0;
};

}  // namespace paddle
