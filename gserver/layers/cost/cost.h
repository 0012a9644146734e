#pragma once

#include "gserver/layers/definition.h"

namespace paddle {

/// The operands of a cost. The weight, one column, is optional.
enum CostOperand { kPrediction, kLabel, kWeight };

/// What the shape rules of costs share: a dense prediction, the weight, and one column out.
void inferCost(Inference& layer);

/// One cost for each row. A row's weight scales its cost and gradient, `coeff` only the gradient.
/// Labels and weights get no gradient.
template <class Memo>
class Cost : public LayerWith<Memo> {
 public:
  explicit Cost(const Inference& layer)
      : coeff_(static_cast<float>(layer.config.coeff())),
        hasWeight_(layer.inputCount() > kWeight) {}

  bool isCost() const final { return true; }

 protected:
  float coeff() const { return coeff_; }
  Operand weightOf(const Forward& call) const { return hasWeight_ ? perRow(call[kWeight]) : 1.F; }

 private:
  float coeff_;
  bool hasWeight_;
};

}  // namespace paddle
