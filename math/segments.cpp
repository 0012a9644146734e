#include "math/segments.h"

#include <glog/logging.h>

#include <algorithm>

#include "math/kernels/segments.h"
#include "math/launch.h"

namespace paddle {
namespace {

/// Launches `kernel` on each segment of `matrix`.
template <class Kernel>
void launchOnSegments(const Tensor& matrix, const Ragged& segments, const Kernel& kernel) {
  CHECK_EQ(matrix.rows(), segments.rows());
  const int64_t count = segments.count();
  launch(matrix.device(), count, 4 * matrix.size() / std::max<int64_t>(1, count), kernel);
}

}  // namespace

Tensor sumSegments(const Tensor& values, const Ragged& segments) {
  Device& device = values.device();
  Tensor sums = Tensor::empty(device, {segments.count(), values.cols()});
  launchOnSegments(values, segments,
                   SumSegment{rowsOf(values, device), rowsOf(sums, device),
                              device.data<int64_t>(segments.onDevice())});
  return sums;
}

void spreadOverSegments(const Tensor& values, const Ragged& segments, const Target& result) {
  CHECK(values.rows() == segments.count() && values.cols() == result.tensor.cols());
  Device& device = values.device();
  launchOnSegments(
      result.tensor, segments,
      SpreadOverSegment{rowsOf(values, device), rowsOf(result.tensor, device),
                        device.data<int64_t>(segments.onDevice()), result.write == Write::Add});
}

SegmentMaxima maxOfSegments(const Tensor& values, const Ragged& segments) {
  Device& device = values.device();
  const Shape shape{segments.count(), values.cols()};
  SegmentMaxima maxima{Tensor::empty(device, shape), Tensor::empty(device, shape, DType::Int64)};
  launchOnSegments(values, segments,
                   MaxOfSegment{rowsOf(values, device), rowsOf(maxima.values, device),
                                rowsOf<int64_t>(maxima.rows, device),
                                device.data<int64_t>(segments.onDevice())});
  return maxima;
}

void addAtMaxima(const Tensor& values, const Tensor& rows, const Tensor& matrix) {
  CHECK(values.rows() == rows.rows() && values.cols() == rows.cols());
  CHECK_EQ(values.cols(), matrix.cols());
  Device& device = values.device();
  launch(
      device, values.rows(), 4 * values.cols(),
      AddAtMaxima{rowsOf(values, device), rowsOf(matrix, device), rowsOf<int64_t>(rows, device)});
}

Tensor rowsAsFloats(const Tensor& rows) {
  Device& device = rows.device();
  Tensor result = Tensor::empty(device, rows.shape());
  launch(device, rows.rows(), 2 * rows.cols(),
         RowsAsFloats{rowsOf<int64_t>(rows, device), rowsOf(result, device)});
  return result;
}

}  // namespace paddle
