#include "math/gradient.h"

#include <utility>

#include "math/primitives.h"

namespace paddle {

Target Gradient::next() {
  settle();
  if (!sum_) sum_ = Tensor::empty(*device_, shape_);
  return {sum_, std::exchange(written_, true) ? Write::Add : Write::Assign};
}

void Gradient::add(const Tensor& contribution) { copy(contribution, next()); }

void Gradient::addProduct(TransposedProduct product) {
  if (!hasContributions() && product.suitsBlocks()) {
    product_ = std::move(product);
  } else {
    multiply(transposed(product.left), product.right, next());
  }
}

/// In blocks here too, so that looking at a gradient does not change its bits.
void Gradient::settle() {
  if (!product_) return;
  const TransposedProduct product = *std::exchange(product_, {});
  const Tensor whole = next().tensor;
  product.forEachBlock({&whole, 1}, [&](int64_t first, const Tensor& rows) {
    whole.rowRange(first, first + rows.rows()).copyFrom(rows);
  });
}

void Gradient::absorb(Gradient& other) {
  other.settle();
  if (other.written_) add(other.sum_);
  for (RowContribution& contribution : other.rows_) addRows(std::move(contribution));
  other.clear();
}

const Tensor& Gradient::sum() {
  settle();
  if (!written_) fill(next().tensor, 0);
  for (const auto& [values, ids, pattern] : std::exchange(rows_, {})) {
    if (pattern) {
      addTransposedProduct(pattern, values, sum_);
    } else {
      scatterAddRows(values, ids, sum_);
    }
  }
  return sum_;
}

Tensor Gradient::take() {
  sum();
  written_ = false;
  return std::exchange(sum_, {});
}

}  // namespace paddle
