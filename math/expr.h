#pragma once

#include <memory>
#include <vector>

#include "math/kernels/program.h"

namespace paddle {

/// An element-wise formula as data. Arithmetic on expressions computes nothing; it builds a tree,
/// which a Formula compiles and `map` runs on any device.
class Expr {
 public:
  struct Node;

  Expr(float constant);
  Expr(Op op, std::vector<Expr> operands);
  /// Operand `index` of the `map` call.
  static Expr input(int index);
  /// The operands from `first` on.
  static std::vector<Expr> inputs(int first, int count);

  const Node& node() const { return *node_; }

 private:
  explicit Expr(Node node);

  std::shared_ptr<const Node> node_;
};

struct Expr::Node {
  enum class Kind { Input, Constant, Operation };

  Kind kind;
  int input = 0;
  float constant = 0;
  Op op = Op::Add;
  std::vector<Expr> operands;
};

/// a * b + c becomes one instruction.
Expr operator+(const Expr& a, const Expr& b);
inline Expr operator-(const Expr& a, const Expr& b) { return {Op::Subtract, {a, b}}; }
inline Expr operator*(const Expr& a, const Expr& b) { return {Op::Multiply, {a, b}}; }
inline Expr operator/(const Expr& a, const Expr& b) { return {Op::Divide, {a, b}}; }
inline Expr operator-(const Expr& a) { return a * -1; }

inline Expr abs(const Expr& a) { return {Op::Abs, {a}}; }
inline Expr sqrt(const Expr& a) { return {Op::Sqrt, {a}}; }
inline Expr exp(const Expr& a) { return {Op::Exp, {a}}; }
inline Expr log(const Expr& a) { return {Op::Log, {a}}; }
inline Expr tanh(const Expr& a) { return {Op::Tanh, {a}}; }
inline Expr square(const Expr& a) { return a * a; }

/// These three hand on a NaN in `a`, so that a diverged run cannot hide behind them.
inline Expr max(const Expr& a, const Expr& bound) { return {Op::Max, {a, bound}}; }
inline Expr min(const Expr& a, const Expr& bound) { return {Op::Min, {a, bound}}; }
inline Expr clamp(const Expr& a, const Expr& low, const Expr& high) {
  return min(max(a, low), high);
}

/// Comparisons give 1 or 0.
inline Expr greater(const Expr& a, const Expr& b) { return {Op::Greater, {a, b}}; }
inline Expr equal(const Expr& a, const Expr& b) { return {Op::Equal, {a, b}}; }
inline Expr ifPositive(const Expr& test, const Expr& then, const Expr& otherwise) {
  return {Op::IfPositive, {test, then, otherwise}};
}

}  // namespace paddle
