#pragma once

#include "gserver/layers/definition.h"

namespace paddle {

/// The operands of most costs. The weight, one column, is optional.
enum CostOperand { kPrediction, kLabel, kWeight };

/// What the shape rules of all costs share: the weight, if there is an input at that position, and
/// one column out.
void inferCost(Inference& layer, int weight = kWeight);

/// Takes dense values of any width, also one that varies with the batch.
void acceptAnyWidth(Inference& layer, int input);
/// Takes dense values of one column. A width that varies is left to `checkOneColumn`.
void acceptOneColumn(Inference& layer, int input);
void checkOneColumn(const Tensor& values, std::string_view role);

/// Dense rows as they are, the dense equivalent of sparse ones, or ids as one column of numbers.
Tensor numbersOf(const Argument& input);

/// One cost for each row. A row's weight scales its cost and gradient, `coeff` only the gradient.
/// Labels and weights get no gradient.
template <class Memo>
class Cost : public LayerWith<Memo> {
 public:
  explicit Cost(const Inference& layer, int weight = kWeight)
      : coeff_(static_cast<float>(layer.config.coeff())),
        weight_(layer.inputCount() > weight ? std::optional(weight) : std::nullopt) {}

  bool isCost() const final { return true; }

 protected:
  float coeff() const { return coeff_; }
  Operand weightOf(const Forward& call) const { return weight_ ? perRow(call[*weight_]) : 1.F; }

 private:
  float coeff_;
  std::optional<int> weight_;
};

/// The cross-entropy of sigmoid(z) against the probability t, and its derivative in z.
Expr logisticLoss(const Expr& z, const Expr& t);
Expr logisticSlope(const Expr& z, const Expr& t);

}  // namespace paddle
