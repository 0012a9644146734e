#include "math/gradient.h"

#include <utility>

#include "math/primitives.h"

namespace paddle {

Target Gradient::next() {
  if (!sum_) sum_ = Tensor::empty(*device_, shape_);
  return {sum_, std::exchange(written_, true) ? Write::Add : Write::Assign};
}

void Gradient::add(const Tensor& contribution) { copy(contribution, next()); }

void Gradient::absorb(Gradient& other) {
  if (other.written_) add(other.sum_);
  for (RowContribution& contribution : other.rows_) addRows(std::move(contribution));
  other.clear();
}

const Tensor& Gradient::sum() {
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
