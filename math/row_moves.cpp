#include "math/row_moves.h"

#include <numeric>

#include <glog/logging.h>

#include "math/kernels/row_moves.h"
#include "math/launch.h"

namespace paddle {
namespace {

template <template <class> class Kernel>
void moveRows(const Tensor& from, const Tensor& to, const Tensor& rows) {
  CHECK(from.type() == to.type() && from.cols() == to.cols() && rows.isContiguous());
  Device& device = from.device();
  const auto* numbers = device.data<int64_t>(rows);
  if (from.type() == DType::Int64) {
    launch(device, rows.size(), from.cols(),
           Kernel<int64_t>{rowsOf<int64_t>(from, device), rowsOf<int64_t>(to, device), numbers});
  } else {
    launch(device, rows.size(), from.cols(),
           Kernel<float>{rowsOf(from, device), rowsOf(to, device), numbers});
  }
}

}  // namespace

Tensor rowNumbersOn(Device& device, const std::vector<int64_t>& rows) {
  return Tensor::of(rows).to(device);
}

Tensor rowNumbersOn(Device& device, int64_t begin, int64_t end) {
  std::vector<int64_t> rows(end - begin);
  std::iota(rows.begin(), rows.end(), begin);
  return rowNumbersOn(device, rows);
}

Tensor takeRows(const Tensor& source, const Tensor& rows) {
  Tensor result =
      Tensor::empty(source.device(), source.shape().withRows(rows.size()), source.type());
  moveRows<TakeRows>(source, result, rows);
  return result;
}

void takeRows(const Tensor& source, const Tensor& rows, const Tensor& result) {
  CHECK_EQ(result.rows(), rows.size());
  moveRows<TakeRows>(source, result, rows);
}

void putRows(const Tensor& values, const Tensor& rows, const Tensor& destination) {
  CHECK_EQ(values.rows(), rows.size());
  moveRows<PutRows>(values, destination, rows);
}

void takeUniformRows(const Random& random, const Tensor& rows, const Tensor& result) {
  CHECK(result.rows() == rows.size() && rows.isContiguous());
  Device& device = result.device();
  launch(device, rows.size(), 16 * result.cols(),
         TakeUniformRows{rowsOf(result, device), device.data<int64_t>(rows), random.key()});
}

Tensor stackRows(const std::vector<Tensor>& parts) {
  const Tensor& first = parts.front();
  if (parts.size() == 1) return first;
  int64_t rows = 0;
  for (const Tensor& part : parts) rows += part.rows();
  Tensor stack = Tensor::empty(first.device(), first.shape().withRows(rows), first.type());
  rows = 0;
  for (const Tensor& part : parts) {
    stack.rowRange(rows, rows + part.rows()).copyFrom(part);
    rows += part.rows();
  }
  return stack;
}

}  // namespace paddle
