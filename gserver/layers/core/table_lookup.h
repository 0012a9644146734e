#pragma once

#include "gserver/layers/layer.h"
#include "math/indexing.h"

namespace paddle {

/// Row `id` of the table that is operand 1, for each id of operand 0. The memo is the ids.
class TableLookup final : public LayerWith<Tensor> {
 public:
  Reach reach() const override { return Reach::Row; }

  Tensor forward(Forward& call) const override {
    gatherRows(call[1], call[0], call.newOutput(call[1].cols()));
    return call[0];
  }

  void backward(const Tensor& ids, Backward& call) const override {
    if (call.wants(1)) call.gradients[1]->addRows({call.outputGradient, ids});
  }
};

}  // namespace paddle
