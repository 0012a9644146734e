#pragma once

#include "gserver/layers/layer.h"

namespace paddle {

/// Across each row. The memo is the output.
class Softmax final : public LayerWith<Tensor> {
 public:
  Reach reach() const override { return Reach::Row; }

  Tensor forward(Forward& call) const override;
  void backward(const Tensor& output, Backward& call) const override;
};

/// Down the rows of each innermost sequence, for values of width 1.
class SequenceSoftmax final : public LayerWith<Argument> {
 public:
  Reach reach() const override { return Reach::Sample; }

  Argument forward(Forward& call) const override;
  void backward(const Argument& output, Backward& call) const override;
};

}  // namespace paddle
