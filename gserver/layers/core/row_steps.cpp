#include "gserver/layers/core/row_steps.h"

#include "gserver/layers/definition.h"
#include "math/row_products.h"

namespace paddle {

int64_t sizeRatio(const Inference& layer) {
  const int64_t first = layer.dense(0).size;
  const int64_t second = layer.dense(1).size;
  require(second % first == 0,
          "input '{}' has size {}; expected a multiple of {}, the size of '{}'", layer.inputName(1),
          second, first, layer.inputName(0));
  return second / first;
}

RowRule RowRule::scaling() {
  return {{Spread::Row, Spread::Element},
          Spread::Element,
          [](const Exprs& x) { return x[0] * x[1]; },
          [](const Exprs& x, const Expr& g) {
            return Exprs{g * x[1], g * x[0]};
          }};
}

RowRule RowRule::dot() {
  RowRule products = scaling();
  products.operands.front() = Spread::Element;
  products.output = Spread::Row;
  return products;
}

RowFormula::RowFormula(RowRule rule, int64_t parts)
    : rule_(std::move(rule)),
      parts_(parts),
      value_({rule_.value(Expr::inputs(0, static_cast<int>(rule_.operands.size())))}) {
  const int count = static_cast<int>(rule_.operands.size());
  for (const Expr& gradient : rule_.gradients(Expr::inputs(0, count), Expr::input(count))) {
    gradients_.emplace_back(Exprs{gradient});
  }
}

std::vector<Operand> RowFormula::forward(Forward& call) const {
  std::vector<Operand> operands;
  int64_t width = parts_;
  for (int i = 0; i < std::ssize(rule_.operands); ++i) {
    operands.emplace_back(inParts(call[i]), rule_.operands[i]);
    if (rule_.operands[i] == rule_.output) width = call[i].cols();
  }
  map(value_, operands, {Result(call.newOutput(width), rule_.output)});
  return operands;
}

// One map for each gradient, since two operands may be the same value.
void RowFormula::backward(const std::vector<Operand>& memo, Backward& call) const {
  std::vector<Operand> operands = memo;
  operands.emplace_back(inParts(call.outputGradient), rule_.output);
  for (int i = 0; i < std::ssize(gradients_); ++i) {
    if (call.wants(i)) map(gradients_[i], operands, {Result(call.gradient(i), rule_.operands[i])});
  }
}

Tensor RowFormula::inParts(const Tensor& rows) const {
  if (parts_ == 1) return rows;
  const Tensor packed = rows.isContiguous() ? rows : rows.clone();
  return packed.reshaped({rows.rows() * parts_, rows.cols() / parts_});
}

std::array<Tensor, 2> RowProduct::forward(Forward& call) const {
  rule_.value(call[0], call[1], call.newOutput(width_));
  return {call[0], call[1]};
}

void RowProduct::backward(const std::array<Tensor, 2>& memo, Backward& call) const {
  if (call.wants(0)) rule_.firstGradient(call.outputGradient, memo[1], call.gradient(0));
  if (call.wants(1)) rule_.secondGradient(memo[0], call.outputGradient, call.gradient(1));
}

Tensor Repeat::forward(Forward& call) const {
  Tensor ones = Tensor::empty(call.device(), {call[0].rows(), count_});
  fill(ones, 1);
  const Tensor& output = call.newOutput(call[0].cols() * count_);
  if (unit_ == Unit::Row) {
    outerProducts(ones, call[0], output);
  } else {
    outerProducts(call[0], ones, output);
  }
  return ones;
}

void Repeat::backward(const Tensor& ones, Backward& call) const {
  if (unit_ == Unit::Row) {
    vectorsTimesMatrices(ones, call.outputGradient, call.gradient(0));
  } else {
    matricesTimesVectors(call.outputGradient, ones, call.gradient(0));
  }
}

}  // namespace paddle
