#include "math/gradient.h"

#include <utility>

#include "math/primitives.h"

namespace paddle {

Target Gradient::next() {
  if (!sum_) sum_ = Tensor::empty(*device_, shape_);
  return {sum_, std::exchange(written_, true) ? Write::Add : Write::Assign};
}

void Gradient::add(const Tensor& contribution) { copy(contribution, next()); }

const Tensor& Gradient::sum() {
  if (!written_) fill(next().tensor, 0);
  return sum_;
}

Tensor Gradient::take() {
  sum();
  written_ = false;
  return std::exchange(sum_, {});
}

}  // namespace paddle
