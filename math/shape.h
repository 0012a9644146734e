#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace paddle {

/// The lengths of a tensor's axes, slowest first.
class Shape {
 public:
  static constexpr int kMostAxes = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> lengths)
      : Shape(std::span(lengths.begin(), lengths.size())) {}
  explicit Shape(std::span<const int64_t> lengths);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return lengths_[axis]; }

  /// Any tensor is also a matrix: the first axis by all the others.
  int64_t rows() const { return rank_ == 0 ? 1 : lengths_[0]; }
  int64_t cols() const { return cols_; }
  int64_t size() const { return rows() * cols(); }
  Shape withRows(int64_t rows) const;

  bool operator==(const Shape&) const = default;
  std::string toString() const;

 private:
  std::array<int64_t, kMostAxes> lengths_{};
  int64_t cols_ = 1;
  int rank_ = 0;
};

}  // namespace paddle
