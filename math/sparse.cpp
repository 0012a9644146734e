#include "math/sparse.h"

#include <glog/logging.h>

#include "math/cpu/threads.h"
#include "math/kernels/sparse.h"
#include "math/lanes.h"
#include "math/launch.h"
#include "math/primitives.h"
#include "math/table_rows.h"

namespace paddle {
namespace {

SparseView viewOf(const SparseRows& matrix) {
  CHECK(matrix.columns.size() == matrix.entries.rows() && matrix.columns.isContiguous());
  CHECK(!matrix.values ||
        (matrix.values.size() == matrix.columns.size() && matrix.values.isContiguous()));
  const Device& device = matrix.device();
  return {device.data<int64_t>(matrix.entries.onDevice()), device.data<int64_t>(matrix.columns),
          device.data<float>(matrix.values)};
}

int64_t workPerRow(const SparseRows& matrix, int64_t cols) {
  return 4 * cols * (1 + matrix.columns.size() / std::max<int64_t>(1, matrix.rows()));
}

/// A table with gaps has its optimizer's state there, and its update shares out the rows. Doing the
/// same here keeps them in one core's cache, at the price that each thread scans all the entries
/// and has sums of its own.
int sharesOfColumns(const SparseRows& left, const Tensor& right) {
  constexpr int kMostShares = 4;
  const int64_t entries = left.columns.size();
  if (&left.device() != &cpu() || right.isContiguous()) return 1;
  if (std::max(left.width, entries) > kMostTableRows) return 1;
  const int shares = threadsFor(workOnRows(entries, right.cols()));
  return shares <= kMostShares && shares * left.rows() * right.cols() <= entries ? shares : 1;
}

void multiplyInShares(const SparseRows& left, const Tensor& right, const Target& product,
                      int shares) {
  std::vector<Tensor> sums(shares);
  runLanes(shares, [&](int share) {
    if (share > 0) sums[share] = Tensor::empty(cpu(), product.tensor.shape());
    multiplySparse(shareOf(left, {share, shares}), right, share > 0 ? sums[share] : product);
  });
  for (int share = 1; share < shares; ++share) copy(sums[share], addTo(product.tensor));
}

}  // namespace

Tensor toDense(const SparseRows& matrix) {
  Device& device = matrix.device();
  Tensor dense = Tensor::zeros(device, {matrix.rows(), matrix.width});
  launch(device, matrix.rows(), workPerRow(matrix, 1),
         AddSparseToDense{viewOf(matrix), rowsOf(dense, device)});
  return dense;
}

void multiplySparse(const SparseRows& left, const Tensor& right, const Target& product) {
  const Tensor& result = product.tensor;
  CHECK(right.rows() == left.width && result.rows() == left.rows() &&
        result.cols() == right.cols());
  if (const int shares = sharesOfColumns(left, right); shares > 1) {
    return multiplyInShares(left, right, product, shares);
  }
  Device& device = left.device();
  launch(device, left.rows(), workPerRow(left, right.cols()),
         MultiplySparse{viewOf(left), rowsOf(right, device), rowsOf(result, device),
                        product.write == Write::Add});
}

void addTransposedProduct(const SparseRows& left, const Tensor& right, const Tensor& sums) {
  CHECK(right.rows() == left.rows() && sums.rows() == left.width && sums.cols() == right.cols());
  Device& device = left.device();
  if (device.isGpu()) return addBySorting({.values = right, .pattern = left}, sums);
  launch(
      device, (sums.cols() + kColumnsTogether - 1) / kColumnsTogether,
      left.rows() * workPerRow(left, kColumnsTogether),
      AddTransposedProduct{viewOf(left), rowsOf(right, device), rowsOf(sums, device), left.rows()});
}

Tensor sampledProduct(const SparseRows& pattern, const Tensor& left, const Tensor& right) {
  CHECK(left.rows() == pattern.rows() && right.rows() == pattern.width &&
        left.cols() == right.cols());
  Device& device = pattern.device();
  Tensor products = Tensor::empty(device, {pattern.columns.size(), 1});
  launch(device, pattern.rows(), workPerRow(pattern, left.cols()),
         SampledProduct{viewOf(pattern), rowsOf(left, device), rowsOf(right, device),
                        rowsOf(products, device)});
  return products;
}

}  // namespace paddle
