#pragma once

// One copy between two views does every transposition, slice, mirror, pad and crop.

#include <array>
#include <vector>

#include "math/tensor.h"

namespace paddle {

/// Some of a tensor's values, along axes of any stride. Making one moves no data. Its methods
/// CHECK their arguments, so the caller first checks any that come from a user.
class StridedView {
 public:
  StridedView(const Tensor& tensor) : StridedView(tensor, tensor.shape()) {}
  /// Reads the tensor in another shape of the same size, which must have as many rows unless the
  /// tensor is contiguous.
  StridedView(Tensor tensor, const Shape& shape);

  /// Axis i of the result is axes[i] of this view.
  StridedView permuted(const std::vector<int>& axes) const;
  /// Keeps `count` places along `axis`, from `first` on and `step` apart. A step of 0 repeats one.
  StridedView sliced(int axis, int64_t first, int64_t count, int64_t step = 1) const;
  StridedView reversed(int axis) const {
    return sliced(axis, lengths_[axis] - 1, lengths_[axis], -1);
  }

  const Tensor& tensor() const { return tensor_; }
  Shape shape() const { return Shape(std::span(lengths_).first(rank_)); }
  /// These two count values.
  int64_t stride(int axis) const { return strides_[axis]; }
  int64_t offset() const { return offset_; }

 private:
  Tensor tensor_;
  int rank_;
  std::array<int64_t, Shape::kMostAxes> lengths_{};
  std::array<int64_t, Shape::kMostAxes> strides_{};
  int64_t offset_ = 0;
};

/// The views have one shape and one type, and do not overlap. The destination repeats no value.
void copyStrided(const StridedView& source, const StridedView& destination,
                 Write write = Write::Assign);

/// A new contiguous tensor of the view's shape and values.
Tensor packedCopy(const StridedView& view);

}  // namespace paddle
