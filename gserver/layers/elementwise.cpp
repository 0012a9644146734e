#include "gserver/layers/elementwise.h"

#include <algorithm>

#include "gserver/layers/definition.h"

namespace paddle {
namespace {

// With these, any joined rule fits a Program, also as the tail of another layer's formula.
constexpr int kMostSteps = 6;
constexpr int kMostOperands = 6;

Exprs bothGetGradient(const Exprs& /*x*/, const Expr& /*y*/, const Expr& g) { return {g, g}; }

Expr firstPlusSecond(const Exprs& x) { return x[0] + x[1]; }

int firstOf(Spread spread, const ElementwiseRule& rule) {
  return static_cast<int>(std::ranges::find(rule.operands, spread) - rule.operands.begin());
}

bool hasOperand(Spread spread, const ElementwiseRule& rule) {
  return firstOf(spread, rule) < rule.operandCount();
}

}  // namespace

ElementwiseRule ElementwiseRule::identity() {
  return unary(
      "identity", [](const Expr& z) { return z; },
      [](const Expr&, const Expr&, const Expr& g) { return g; });
}

ElementwiseRule ElementwiseRule::sum() {
  return {"sum", {Spread::Element, Spread::Element}, firstPlusSecond, bothGetGradient};
}

ElementwiseRule ElementwiseRule::product() {
  return {"product",
          {Spread::Element, Spread::Element},
          [](const Exprs& x) { return x[0] * x[1]; },
          [](const Exprs& x, const Expr& /*y*/, const Expr& g) {
            return Exprs{g * x[1], g * x[0]};
          }};
}

ElementwiseRule ElementwiseRule::bias(int64_t channels) {
  return {"bias", {Spread::Element, Spread::Channel}, firstPlusSecond, bothGetGradient, channels};
}

ElementwiseRule ElementwiseRule::unary(std::string name, Expr (*value)(const Expr&),
                                       Expr (*gradient)(const Expr&, const Expr&, const Expr&)) {
  return {std::move(name),
          {Spread::Element},
          [value](const Exprs& x) { return value(x[0]); },
          [gradient](const Exprs& x, const Expr& y, const Expr& g) {
            return Exprs{gradient(x[0], y, g)};
          }};
}

std::optional<ElementwiseRule> ElementwiseRule::join(const ElementwiseRule& inner,
                                                     const ElementwiseRule& outer, int position) {
  const int innerCount = inner.operandCount();
  const bool channelsAgree =
      inner.channels == 0 || outer.channels == 0 || inner.channels == outer.channels;
  if (!channelsAgree || outer.operands[position] != Spread::Element ||
      inner.steps + outer.steps > kMostSteps ||
      innerCount + outer.operandCount() - 1 > kMostOperands) {
    return std::nullopt;
  }
  ElementwiseRule joined{.name = inner.name + " " + outer.name,
                         .operands = inner.operands,
                         .channels = std::max(inner.channels, outer.channels),
                         .steps = inner.steps + outer.steps,
                         .leader = inner.leader};
  for (int i = 0; i < outer.operandCount(); ++i) {
    if (i == position) continue;
    if (i == outer.leader) joined.leader = joined.operandCount();
    joined.operands.push_back(outer.operands[i]);
  }
  if (!hasOperand(Spread::Element, joined)) return std::nullopt;

  // Inner's value is computed again where a gradient reads it, and dropped where none does.
  const auto outerOperands = [=](const Exprs& x) {
    Exprs operands(x.begin() + innerCount, x.end());
    operands.insert(operands.begin() + position, inner.value({x.begin(), x.begin() + innerCount}));
    return operands;
  };
  joined.value = [=](const Exprs& x) { return outer.value(outerOperands(x)); };
  joined.gradients = [=](const Exprs& x, const Expr& y, const Expr& g) {
    const Exprs middle = outerOperands(x);
    Exprs ofOuter = outer.gradients(middle, y, g);
    Exprs all =
        inner.gradients({x.begin(), x.begin() + innerCount}, middle[position], ofOuter[position]);
    ofOuter.erase(ofOuter.begin() + position);
    all.insert(all.end(), ofOuter.begin(), ofOuter.end());
    return all;
  };
  return joined;
}

Elementwise::Elementwise(ElementwiseRule rule)
    : rule_(std::move(rule)),
      full_(firstOf(Spread::Element, rule_)),
      forward_({rule_.value(Expr::inputs(0, rule_.operandCount()))}),
      backward_(rule_.gradients(Expr::inputs(0, rule_.operandCount()),
                                Expr::input(rule_.operandCount()),
                                Expr::input(rule_.operandCount() + 1))) {}

LayoutNeeds Elementwise::layoutNeeds() const {
  if (hasOperand(Spread::Row, rule_)) return {};
  return {LayoutNeeds::Kind::Keeps, rule_.channels};
}

Elementwise::Memo Elementwise::forward(Forward& call) const {
  const int count = rule_.operandCount();
  const bool keepsFull = call.expectsBackward && backward_.reads(full_);
  const Tensor& output = keepsFull ? call.newOutput(call[full_].cols()) : call.outputOver(full_);
  if (rule_.leader != 0) call.output = call.operands[rule_.leader].with(output);
  Memo operands;
  operands.reserve(count + 2);
  for (int i = 0; i < count; ++i) operands.emplace_back(call[i], rule_.operands[i]);
  map(forward_, operands, {output}, {rule_.channels, call.layouts.in.block});

  operands.emplace_back(output);
  for (int i = 0; i <= count; ++i) {
    if (!backward_.reads(i)) operands[i].tensor = {};
  }
  return operands;
}

void Elementwise::backward(const Memo& memo, Backward& call) const {
  std::vector<Result> gradients;
  gradients.reserve(rule_.operandCount());
  for (int i = 0; i < rule_.operandCount(); ++i) {
    gradients.emplace_back(i == full_ ? call.gradientOverOutput(i) : call.gradient(i),
                           rule_.operands[i]);
  }
  Memo operands = memo;
  operands.emplace_back(call.outputGradient);
  map(backward_, operands, gradients, {rule_.channels, call.layouts.in.block});
}

}  // namespace paddle
