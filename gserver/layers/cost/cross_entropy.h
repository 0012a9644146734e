#pragma once

#include "gserver/layers/cost/cost.h"

namespace paddle {

struct CrossEntropyMemo {
  Tensor probabilities;
  Tensor labels;
  Operand weight;
};

/// Minus the logarithm of the probability that the prediction gives the label.
class CrossEntropy : public Cost<CrossEntropyMemo> {
 public:
  Reach reach() const override { return Reach::Row; }

  using Cost::Cost;

  CrossEntropyMemo forward(Forward& call) const override;
  void backward(const CrossEntropyMemo& memo, Backward& call) const override;
};

}  // namespace paddle
