#pragma once

// The steps that layers without parameters are put together from.

#include <array>
#include <vector>

#include "gserver/layers/elementwise.h"

namespace paddle {

struct Inference;

/// The size of input 1 over that of input 0; an Error unless that is whole.
int64_t sizeRatio(const Inference& layer);

/// A formula with its gradients, whose operands and output each have a value for every element or
/// one for every row. What is computed for each element and belongs to a row is summed.
struct RowRule {
  /// Operand 0, one value for each row, times operand 1.
  static RowRule scaling();
  /// The sum of the products of two operands.
  static RowRule dot();

  std::vector<Spread> operands;  ///< at least one is Element
  Spread output;
  Expr (*value)(const Exprs& x);
  /// One for each operand, from the operands and the output's gradient.
  Exprs (*gradients)(const Exprs& x, const Expr& g);
};

/// The step that applies a RowRule. The memo is the operands.
class RowFormula final : public LayerWith<std::vector<Operand>> {
 public:
  /// Each row counts as `parts` rows, side by side.
  explicit RowFormula(RowRule rule, int64_t parts = 1);

  bool applies(const RowRule& rule) const {
    return parts_ == 1 && rule.value == rule_.value && rule.output == rule_.output;
  }

  Reach reach() const override { return Reach::Row; }

  std::vector<Operand> forward(Forward& call) const override;
  void backward(const std::vector<Operand>& memo, Backward& call) const override;

 private:
  Tensor inParts(const Tensor& rows) const;

  RowRule rule_;
  int64_t parts_;
  Formula value_;
  std::vector<Formula> gradients_;
};

/// A product of two operands from math/row_products.h. The memo is the operands.
class RowProduct final : public LayerWith<std::array<Tensor, 2>> {
 public:
  Reach reach() const override { return Reach::Row; }

  using Product = void (*)(const Tensor&, const Tensor&, const Target&);
  /// The gradients take the output's gradient in place of their own operand.
  struct Rule {
    Product value, firstGradient, secondGradient;
  };

  RowProduct(Rule rule, int64_t width) : rule_(rule), width_(width) {}

  std::array<Tensor, 2> forward(Forward& call) const override;
  void backward(const std::array<Tensor, 2>& memo, Backward& call) const override;

 private:
  Rule rule_;
  int64_t width_;
};

/// Repeats a row, as a whole or value by value. The memo is a row of ones for each row.
class Repeat final : public LayerWith<Tensor> {
 public:
  Reach reach() const override { return Reach::Row; }

  /// `OnlyValue` is both at once, for rows of size 1.
  enum class Unit { Row, Value, OnlyValue };

  Repeat(int64_t count, Unit unit) : count_(count), unit_(unit) {}

  /// Whether it spreads one value over a wider row.
  bool broadcasts() const { return unit_ == Unit::OnlyValue && count_ > 1; }

  Tensor forward(Forward& call) const override;
  void backward(const Tensor& ones, Backward& call) const override;

 private:
  int64_t count_;
  Unit unit_;
};

}  // namespace paddle
