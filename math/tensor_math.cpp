#include "math/tensor_math.h"

#include <glog/logging.h>

#include "math/launch.h"

namespace paddle {
namespace {

std::vector<int64_t> paddedLengths(const Shape& shape, int rank) {
  CHECK_LE(shape.rank(), rank);
  std::vector<int64_t> lengths(rank - shape.rank(), 1);
  for (int axis = 0; axis < shape.rank(); ++axis) lengths.push_back(shape[axis]);
  return lengths;
}

int64_t productOfAxes(const Shape& shape, int begin, int end) {
  int64_t product = 1;
  for (int axis = begin; axis < end; ++axis) product *= shape[axis];
  return product;
}

template <class Kernel, class From, class To>
Tensor convertWith(const Tensor& tensor) {
  Device& device = tensor.device();
  Tensor result = Tensor::empty(device, tensor.shape(), dtypeOf<To>());
  launch(device, tensor.size(), 1, Kernel{device.data<From>(tensor), device.data<To>(result)});
  return result;
}

template <class From, class To>
Tensor convert(const Tensor& tensor) {
  return convertWith<ConvertValues<From, To>, From, To>(tensor);
}

/// The first operand stands in for those that the function does not have.
template <class T>
SpreadValues<T> operandAt(const std::vector<Tensor>& operands, size_t index, const Shape& shape) {
  const Tensor& operand = operands[index < operands.size() ? index : 0];
  CHECK(operand.type() == dtypeOf<T>() && operand.isContiguous());
  CHECK(operand.size() == 1 || operand.size() == shape.size());
  return {operand.device().data<T>(operand), operand.size() == 1 ? 0 : 1};
}

/// Reduces the axes from `begin` up to `end`, into `values` or `places`.
template <class T, class Total>
void launchReduction(const Tensor& tensor, int begin, int end, AxisReduction reduction,
                     const Tensor& values, const Tensor& places) {
  Device& device = tensor.device();
  const int64_t length = productOfAxes(tensor.shape(), begin, end);
  const int64_t count = (values ? values : places).size();
  CHECK(length > 0 || count == 0 || reduction == AxisReduction::Sum);
  launch(device, count, 2 * length + 1,
         ReduceMiddleAxis<T, Total>{
             device.data<T>(tensor), values ? device.data<T>(values) : nullptr,
             places ? device.data<int64_t>(places) : nullptr, length,
             productOfAxes(tensor.shape(), end, tensor.shape().rank()), reduction});
}

Tensor reduceAxes(const Tensor& tensor, int begin, int end, AxisReduction reduction,
                  bool findsPlaces) {
  static const Formula kSame({Expr::input(0)});
  CHECK(tensor.isContiguous());
  const Shape& shape = tensor.shape();
  std::vector<int64_t> lengths = paddedLengths(shape, shape.rank());
  std::fill(lengths.begin() + begin, lengths.begin() + end, 1);
  Tensor result =
      Tensor::empty(tensor.device(), Shape(lengths), findsPlaces ? DType::Int64 : tensor.type());
  const Tensor values = findsPlaces ? Tensor() : result;
  const Tensor places = findsPlaces ? result : Tensor();

  const int64_t outer = productOfAxes(shape, 0, begin);
  const int64_t inner = productOfAxes(shape, end, shape.rank());
  if (tensor.type() == DType::Int64) {
    launchReduction<int64_t, uint64_t>(tensor, begin, end, reduction, values, places);
  } else if (reduction != AxisReduction::Sum || tensor.size() == 0 || (outer > 1 && inner > 1)) {
    launchReduction<float, double>(tensor, begin, end, reduction, values, places);
  } else if (inner == 1) {
    map(kSame, {tensor.reshaped({outer, tensor.size() / outer})},
        {outer == 1 ? sumOfAll(result) : sumPerRow(result)});
  } else {
    map(kSame, {tensor.reshaped({tensor.size() / inner, inner})}, {sumPerChannel(result)});
  }
  return result;
}

}  // namespace

Tensor convertedTo(DType type, const Tensor& tensor) {
  if (tensor.type() == type) return tensor;
  CHECK(tensor.isContiguous() && (type == DType::Float32 || tensor.type() == DType::Float32));
  if (type == DType::Int64) return convertWith<TruncateValues, float, int64_t>(tensor);
  if (type == DType::Bool) return convert<float, bool>(tensor);
  return tensor.type() == DType::Bool ? convert<bool, float>(tensor)
                                      : convert<int64_t, float>(tensor);
}

StridedView broadcastView(const Tensor& tensor, const Shape& shape) {
  const std::vector<int64_t> own = paddedLengths(tensor.shape(), shape.rank());
  StridedView view(tensor, Shape(own));
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (own[axis] != shape[axis]) view = view.sliced(axis, 0, shape[axis], 0);
  }
  return view;
}

Tensor applyFunction(LibraryFunction function, const std::vector<Tensor>& operands,
                     const Shape& shape, int slopeOf) {
  Device& device = operands.front().device();
  Tensor result = Tensor::empty(device, shape);
  launch(device, shape.size(), 32,
         ApplyLibraryFunction{operandAt<float>(operands, 0, shape),
                              operandAt<float>(operands, 1, shape), device.data<float>(result),
                              function, slopeOf});
  return result;
}

Tensor applyFunction(IntegerFunction function, const std::vector<Tensor>& operands,
                     const Shape& shape) {
  Device& device = operands.front().device();
  Tensor result = Tensor::empty(device, shape, DType::Int64);
  launch(device, shape.size(), 4,
         ApplyIntegerFunction{
             operandAt<int64_t>(operands, 0, shape), operandAt<int64_t>(operands, 1, shape),
             operandAt<int64_t>(operands, 2, shape), device.data<int64_t>(result), function});
  return result;
}

Tensor reducedTo(const Shape& shape, const Tensor& tensor, AxisReduction reduction) {
  const std::vector<int64_t> kept = paddedLengths(shape, tensor.shape().rank());
  Tensor result = tensor;
  for (int end = tensor.shape().rank(); end > 0; --end) {
    if (kept[end - 1] == result.shape()[end - 1]) continue;
    int begin = end - 1;
    while (begin > 0 && kept[begin - 1] == 1) --begin;
    result = reduceAxes(result, begin, end, reduction, false);
  }
  return result.reshaped(shape);
}

Tensor placesOfExtremes(const Tensor& tensor, int axis, AxisReduction reduction) {
  return reduceAxes(tensor, axis, axis + 1, reduction, true);
}

Tensor reshapedWhole(const Tensor& tensor, const Shape& shape) {
  return (tensor.isContiguous() ? tensor : tensor.clone()).reshaped(shape);
}

}  // namespace paddle
