#include "math/selection.h"

#include <glog/logging.h>

#include "math/kernels/selection.h"
#include "math/launch.h"

namespace paddle {

void transpose(const Tensor& matrix, const Target& result) {
  CHECK(result.tensor.rows() == matrix.cols() && result.tensor.cols() == matrix.rows());
  Device& device = matrix.device();
  constexpr int64_t kBand = Transpose::kBand;
  launch(
      device, (matrix.cols() + kBand - 1) / kBand, 4 * kBand * matrix.rows(),
      Transpose{rowsOf(matrix, device), rowsOf(result.tensor, device), result.write == Write::Add});
}

void keepRowsWithId(const Tensor& source, const Tensor& ids, int64_t id, const Target& result) {
  CHECK(ids.rows() == source.rows() && result.tensor.rows() == source.rows());
  CHECK_EQ(result.tensor.cols(), source.cols());
  Device& device = source.device();
  launch(device, source.rows(), 2 * source.cols(),
         KeepRowWithId{rowsOf(source, device), rowsOf(result.tensor, device),
                       rowsOf<int64_t>(ids, device), id, result.write == Write::Add});
}

Tensor idsEqualTo(const Tensor& ids, int64_t id) {
  Device& device = ids.device();
  Tensor result = Tensor::empty(device, {ids.rows()}, DType::Int64);
  launch(device, ids.rows(), 2,
         IdEqualTo{rowsOf<int64_t>(ids, device), rowsOf<int64_t>(result, device), id});
  return result;
}

Tensor columnsPastThresholds(const Tensor& matrix, const Tensor& thresholds) {
  CHECK_EQ(thresholds.rows(), matrix.rows());
  Device& device = matrix.device();
  Tensor result = Tensor::empty(device, {matrix.rows()}, DType::Int64);
  launch(device, matrix.rows(), 4 * matrix.cols(),
         ColumnPastThreshold{rowsOf(matrix, device), rowsOf(thresholds, device),
                             rowsOf<int64_t>(result, device)});
  return result;
}

}  // namespace paddle
