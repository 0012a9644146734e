#include "gserver/machines/loop_products.h"

#include <algorithm>

#include "math/row_moves.h"

namespace paddle {
namespace {

// A product of so many rows is efficient by itself.
constexpr int64_t kEnoughRows = 192;
// Bounds the memory that waits for one product.
constexpr int64_t kMostOwedRows = 2048;

}  // namespace

void LoopProducts::multiply(const Tensor& rows, const Factor& weights, const Target& product) {
  const std::tuple key(weights.matrix.address(), weights.rows(), weights.cols(),
                       weights.isTransposed);
  auto found = packed_.find(key);
  if (found == packed_.end()) {
    found = packed_.emplace(key, Packed{weights.matrix, PackedMatrix(weights)}).first;
  }
  found->second.matrix.multiplyFrom(rows, product);
}

void LoopProducts::addGradient(const Tensor& left, const Tensor& right, const Target& gradient) {
  if (left.rows() >= kEnoughRows) return WeightProducts::addGradient(left, right, gradient);
  const Tensor& sum = gradient.tensor;
  if (gradient.write == Write::Assign) fill(sum, 0);
  auto owed = std::ranges::find_if(owed_, [&](const Owed& one) {
    return one.gradient.address() == sum.address() && one.gradient.shape() == sum.shape();
  });
  if (owed == owed_.end()) owed = owed_.insert(owed, {sum});
  owed->lefts.push_back(left);
  owed->rights.push_back(right);
  owed->rows += left.rows();
  if (owed->rows >= kMostOwedRows) owed->settle();
}

void LoopProducts::finish() {
  for (Owed& owed : owed_) owed.settle();
}

void LoopProducts::Owed::settle() {
  if (lefts.empty()) return;
  paddle::multiply(transposed(stackRows(lefts)), stackRows(rights), addTo(gradient));
  *this = {gradient};
}

}  // namespace paddle
