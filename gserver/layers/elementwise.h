#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gserver/layers/layer.h"
#include "math/map.h"

namespace paddle {

using Exprs = std::vector<Expr>;

/// An element-wise function with its gradients. Rules join, which is all that fusing them takes.
struct ElementwiseRule {
  using Value = std::function<Expr(const Exprs& x)>;
  /// One for each operand, from the operands, the output y and its gradient g.
  using Gradients = std::function<Exprs(const Exprs& x, const Expr& y, const Expr& g)>;

  static ElementwiseRule identity();
  static ElementwiseRule sum();
  static ElementwiseRule product();
  /// Adds operand 1, which has a value for each of `channels`.
  static ElementwiseRule bias(int64_t channels);
  /// One operand z; `gradient` takes z, y and g.
  static ElementwiseRule unary(std::string name, Expr (*value)(const Expr&),
                               Expr (*gradient)(const Expr&, const Expr&, const Expr&));

  /// `outer` with `inner` in place of its operand `position`. The operands are inner's, then
  /// outer's others. Nothing if the two count channels differently, or would be too long; or if
  /// that operand, or all that are left, have fewer values than the output.
  static std::optional<ElementwiseRule> join(const ElementwiseRule& inner,
                                             const ElementwiseRule& outer, int position);

  int operandCount() const { return static_cast<int>(operands.size()); }

  std::string name;
  std::vector<Spread> operands;  ///< Element, Row or Channel; some are Element
  Value value;
  Gradients gradients;
  int64_t channels = 0;  ///< 0 if no operand has a value for each channel
  int steps = 1;         ///< how many rules were joined
  int leader = 0;        ///< the operand whose sequences the output has
};

/// The step that applies a rule. It works in place whenever backward does not need the input.
class Elementwise final : public LayerWith<std::vector<Operand>> {
 public:
  Reach reach() const override { return Reach::Row; }

  /// The operands and then the output; empty where the gradients do not read them.
  using Memo = std::vector<Operand>;

  explicit Elementwise(ElementwiseRule rule);

  const ElementwiseRule& rule() const { return rule_; }

  LayoutNeeds layoutNeeds() const override;
  Memo forward(Forward& call) const override;
  void backward(const Memo& memo, Backward& call) const override;

 private:
  ElementwiseRule rule_;
  int full_;  ///< the first operand that has a value for each element
  Formula forward_;
  Formula backward_;
};

}  // namespace paddle
