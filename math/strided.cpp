#include "math/strided.h"

#include <glog/logging.h>

#include <algorithm>
#include <cstdlib>

#include "math/kernels/strided.h"
#include "math/launch.h"

namespace paddle {
namespace {

using Axis = StridedAxes::Axis;

static_assert(StridedAxes::kMost == Shape::kMostAxes);

/// As few axes as can describe the copy: first the destination's fastest, then the source's.
StridedAxes axesOf(const StridedView& source, const StridedView& destination) {
  const Shape shape = source.shape();
  std::vector<Axis> all;
  for (int i = 0; i < shape.rank(); ++i) {
    if (shape[i] == 1) continue;
    CHECK_NE(destination.stride(i), 0);
    all.push_back({shape[i], source.stride(i), destination.stride(i)});
  }
  std::ranges::sort(all, {}, [](const Axis& axis) { return std::abs(axis.destinationStride); });

  StridedAxes joined{};
  joined.axes[0] = joined.axes[1] = {1, 1, 1};
  for (const Axis& axis : all) {
    Axis& last = joined.axes[std::max(joined.count - 1, 0)];
    if (joined.count > 0 && axis.sourceStride == last.length * last.sourceStride &&
        axis.destinationStride == last.length * last.destinationStride) {
      last.length *= axis.length;
    } else {
      joined.axes[joined.count++] = axis;
    }
  }
  for (int i = 2; i < joined.count; ++i) {
    if (std::abs(joined.axes[i].sourceStride) == 1) std::swap(joined.axes[1], joined.axes[i]);
  }
  return joined;
}

template <class T>
void launchCopy(const StridedView& source, const StridedView& destination, Write write) {
  Device& device = source.tensor().device();
  launch(device, source.shape().size(), 1,
         CopyStrided<T>{device.data<T>(source.tensor()) + source.offset(),
                        device.data<T>(destination.tensor()) + destination.offset(),
                        axesOf(source, destination), write == Write::Add});
}

}  // namespace

StridedView::StridedView(Tensor tensor, const Shape& shape)
    : tensor_(std::move(tensor)), rank_(shape.rank()) {
  CHECK_EQ(shape.size(), tensor_.size());
  int64_t stride = 1;
  for (int axis = rank_; axis-- > 0; stride *= shape[axis]) {
    lengths_[axis] = shape[axis];
    strides_[axis] = stride;
  }
  if (tensor_.isContiguous()) return;
  CHECK_EQ(shape.rows(), tensor_.rows());
  strides_[0] = tensor_.rowStride();
}

StridedView StridedView::permuted(const std::vector<int>& axes) const {
  CHECK_EQ(std::ssize(axes), rank_);
  StridedView view = *this;
  for (int i = 0; i < rank_; ++i) {
    CHECK(axes[i] >= 0 && axes[i] < rank_ && std::ranges::count(axes, axes[i]) == 1);
    view.lengths_[i] = lengths_[axes[i]];
    view.strides_[i] = strides_[axes[i]];
  }
  return view;
}

StridedView StridedView::sliced(int axis, int64_t first, int64_t count, int64_t step) const {
  CHECK(axis >= 0 && axis < rank_ && count >= 0);
  StridedView view = *this;
  view.lengths_[axis] = count;
  if (count == 0) return view;
  const int64_t last = first + (count - 1) * step;
  CHECK(std::min(first, last) >= 0 && std::max(first, last) < lengths_[axis]);
  view.offset_ += first * strides_[axis];
  if (count > 1) view.strides_[axis] *= step;
  return view;
}

void copyStrided(const StridedView& source, const StridedView& destination, Write write) {
  const DType type = source.tensor().type();
  CHECK(source.shape() == destination.shape() && type == destination.tensor().type());
  if (source.shape().size() == 0) return;
  if (type == DType::Float32) return launchCopy<float>(source, destination, write);
  if (type == DType::Int64) return launchCopy<int64_t>(source, destination, write);
  launchCopy<bool>(source, destination, write);
}

Tensor packedCopy(const StridedView& view) {
  Tensor copy = Tensor::empty(view.tensor().device(), view.shape(), view.tensor().type());
  copyStrided(view, copy);
  return copy;
}

}  // namespace paddle
