#include "math/tensor.h"

#include <glog/logging.h>

#include "math/device.h"
#include "math/primitives.h"
#include "math/transfers.h"
#include "utils/error.h"

namespace paddle {

Tensor Tensor::empty(Device& device, const Shape& shape, DType type) {
  Tensor tensor = borrow(nullptr, shape, type);
  tensor.device_ = &device;
  try {
    tensor.memory_ = device.arena().allocate(shape.size() * bytesOf(type));
  } catch (const Error& error) {
    fail("{}, for a tensor of the shape {} on {}", error.what(), shape.toString(), device.name());
  }
  tensor.address_ = static_cast<std::byte*>(tensor.memory_.get());
  return tensor;
}

Tensor Tensor::zeros(Device& device, const Shape& shape) {
  Tensor tensor = empty(device, shape);
  fill(tensor, 0);
  return tensor;
}

Tensor Tensor::borrow(void* data, const Shape& shape, DType type, int64_t rowStride) {
  Tensor tensor;
  tensor.address_ = static_cast<std::byte*>(data);
  tensor.device_ = &cpu();
  tensor.shape_ = shape;
  tensor.rowStride_ = rowStride == 0 ? shape.cols() : rowStride;
  tensor.type_ = type;
  return tensor;
}

Tensor Tensor::share(std::shared_ptr<void> owner, Device& device, void* data, const Shape& shape,
                     DType type, int64_t rowStride) {
  Tensor tensor = borrow(data, shape, type, rowStride);
  tensor.memory_ = std::move(owner);
  tensor.device_ = &device;
  tensor.isShared_ = true;
  return tensor;
}

Tensor Tensor::reshaped(const Shape& shape) const {
  CHECK_EQ(shape.size(), size());
  Tensor view = *this;
  view.shape_ = shape;
  if (shape.rows() != rows()) {
    CHECK(isContiguous());
    view.rowStride_ = shape.cols();
  }
  return view;
}

Tensor Tensor::rowRange(int64_t begin, int64_t end) const {
  CHECK(0 <= begin && begin <= end && end <= rows());
  Tensor view = *this;
  view.shape_ = shape_.withRows(end - begin);
  view.address_ += begin * rowStride_ * bytesOf(type_);
  return view;
}

Tensor Tensor::columnRange(int64_t begin, int64_t end) const {
  CHECK(0 <= begin && begin <= end && end <= cols());
  Tensor view = *this;
  view.shape_ = {rows(), end - begin};
  view.address_ += begin * bytesOf(type_);
  return view;
}

Tensor Tensor::clone() const {
  Tensor copy = empty(*device_, shape_, type_);
  copy.copyFrom(*this);
  return copy;
}

Tensor Tensor::to(Device& device) const {
  if (device_ == nullptr || device_ == &device) return *this;
  Tensor copy = empty(device, shape_, type_);
  copy.copyFrom(*this);
  return copy;
}

void Tensor::copyFrom(const Tensor& source) const {
  CHECK(source.type_ == type_);
  CHECK_EQ(source.size(), size());
  if (size() == 0) return;
  if (device_ == &cpu() && source.device_ != device_) {
    if (const Tensor kept = keptOnHost(source)) return copyFrom(kept);
    noteRead(source.device());
  }
  Device& mover = device_ == &cpu() ? source.device() : *device_;
  if (isContiguous()) {
    mover.copy(source, reshaped(source.shape_));
  } else {
    mover.copy(source.reshaped(shape_), *this);
  }
}

void* Tensor::hostAddress(DType expected) const {
  require(device_ == &cpu(), "host code cannot read a tensor on device '{}'",
          device_ == nullptr ? "none" : device_->name());
  CHECK(type_ == expected && isContiguous());
  return address_;
}

}  // namespace paddle
