#include "math/segments.h"

#include <glog/logging.h>

#include "math/kernels/segments.h"
#include "math/launch_on_segments.h"

namespace paddle {

Tensor sumSegments(const Tensor& values, const Ragged& segments) {
  Tensor sums = Tensor::empty(values.device(), {segments.count(), values.cols()});
  sumSegments(values, segments, sums);
  return sums;
}

void sumSegments(const Tensor& values, const Ragged& segments, const Target& sums) {
  CHECK(sums.tensor.rows() == segments.count() && sums.tensor.cols() == values.cols());
  Device& device = values.device();
  launchOnSegments(values, segments,
                   SumSegment{rowsOf(values, device), rowsOf(sums.tensor, device),
                              device.data<int64_t>(segments.onDevice()), sums.write == Write::Add});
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

Tensor bestOfSegments(const Tensor& scores, const Ragged& segments, int64_t k) {
  CHECK(scores.cols() == 1 && k >= 1);
  Device& device = scores.device();
  const Tensor packed = scores.isContiguous() ? scores : scores.clone();
  Tensor positions = Tensor::empty(device, {segments.count(), k});
  const Tensor scratch = Tensor::empty(device, positions.shape(), DType::Int64);
  launchOnSegments(
      packed, segments,
      BestOfSegment{device.data<float>(packed), rowsOf(positions, device),
                    rowsOf<int64_t>(scratch, device), device.data<int64_t>(segments.onDevice())});
  return positions;
}

}  // namespace paddle
