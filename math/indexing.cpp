#include "math/indexing.h"

#include <glog/logging.h>

#include "math/kernels/indexing.h"
#include "math/launch.h"
#include "math/table_rows.h"
#include "math/transfers.h"

namespace paddle {
namespace {

/// The ids for these rows, once each is known to be in range.
IdRows checkedIds(const Tensor& ids, const Tensor& rows, int64_t least, int64_t most) {
  CHECK_EQ(ids.rows(), rows.rows());
  checkIds(ids, least, most);
  return rowsOf<int64_t>(ids, rows.device());
}

template <class Kernel>
void launchOnColumns(const Tensor& matrix, const Tensor& column, const Tensor& ids, int64_t work) {
  CHECK(column.rows() == matrix.rows() && column.cols() == 1);
  Device& device = matrix.device();
  launch(device, matrix.rows(), work,
         Kernel{rowsOf(matrix, device), rowsOf(column, device),
                checkedIds(ids, matrix, 0, matrix.cols() - 1)});
}

}  // namespace

void checkIds(const Tensor& ids, int64_t least, int64_t most) {
  CHECK(ids.type() == DType::Int64 && ids.cols() == 1);
  // A GPU could only report later, and not from inside the layer.
  if (const Tensor kept = keptOnHost(ids)) return cpu().checkIds(kept, least, most);
  ids.device().checkIds(ids, least, most);
}

Tensor gatherColumns(const Tensor& matrix, const Tensor& ids) {
  Tensor values = Tensor::empty(matrix.device(), {matrix.rows(), 1});
  launchOnColumns<GatherColumns>(matrix, values, ids, 4);
  return values;
}

void scatterAddColumns(const Tensor& values, const Tensor& ids, const Tensor& matrix) {
  launchOnColumns<ScatterAddColumns>(matrix, values, ids, 4);
}

Tensor rankOfColumns(const Tensor& matrix, const Tensor& ids) {
  Tensor ranks = Tensor::empty(matrix.device(), {matrix.rows(), 1});
  launchOnColumns<RankOfColumns>(matrix, ranks, ids, 4 * matrix.cols());
  return ranks;
}

void gatherRows(const Tensor& table, const Tensor& ids, const Target& result) {
  CHECK_EQ(table.cols(), result.tensor.cols());
  Device& device = table.device();
  launch(
      device, ids.rows(), 4 * table.cols(),
      GatherRows{rowsOf(table, device), rowsOf(result.tensor, device),
                 checkedIds(ids, result.tensor, -1, table.rows() - 1), result.write == Write::Add});
}

void scatterAddRows(const Tensor& values, const Tensor& ids, const Tensor& table) {
  CHECK_EQ(table.cols(), values.cols());
  Device& device = table.device();
  const IdRows checked = checkedIds(ids, values, -1, table.rows() - 1);
  if (device.isGpu()) return addBySorting({values, ids}, table);
  launch(device, (table.cols() + kColumnsTogether - 1) / kColumnsTogether,
         4 * kColumnsTogether * ids.rows(),
         ScatterAddRows{rowsOf(table, device), rowsOf(values, device), checked, ids.rows()});
}

Tensor reduceWithinSequences(const Tensor& column, const Ragged& sequences, Reduction reduction) {
  CHECK(column.cols() == 1 && column.rows() == sequences.rows());
  Device& device = column.device();
  Tensor result = Tensor::empty(device, column.shape());
  launch(device, sequences.count(), 8 * column.rows() / std::max<int64_t>(1, sequences.count()),
         ReduceWithinSequences{rowsOf(column, device), rowsOf(result, device),
                               device.data<int64_t>(sequences.onDevice()), reduction});
  return result;
}

}  // namespace paddle
