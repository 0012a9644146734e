#include "math/expr.h"

namespace paddle {
namespace {

bool isProduct(const Expr::Node& node) {
  return node.kind == Expr::Node::Kind::Operation && node.op == Op::Multiply;
}

}  // namespace

Expr::Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Expr::Expr(float constant) : Expr(Node{.kind = Node::Kind::Constant, .constant = constant}) {}

Expr::Expr(Op op, std::vector<Expr> operands)
    : Expr(Node{.kind = Node::Kind::Operation, .op = op, .operands = std::move(operands)}) {}

Expr Expr::input(int index) { return Expr(Node{.kind = Node::Kind::Input, .input = index}); }

std::vector<Expr> Expr::inputs(int first, int count) {
  std::vector<Expr> result;
  result.reserve(count);
  for (int i = 0; i < count; ++i) result.push_back(input(first + i));
  return result;
}

Expr operator+(const Expr& a, const Expr& b) {
  if (isProduct(a.node()))
    return {Op::MultiplyAdd, {a.node().operands[0], a.node().operands[1], b}};
  if (isProduct(b.node())) return b + a;
  return {Op::Add, {a, b}};
}

}  // namespace paddle
