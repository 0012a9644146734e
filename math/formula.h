#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "math/expr.h"

namespace paddle {

/// Expressions compiled for `map`, one for each result. Common parts are computed once. Compile a
/// formula when a layer or optimizer is made, or in a static; numbers that change are operands.
///
///     static const Formula kMix = Formula::of([](const Expr& a, const Expr& b, const Expr& t) {
///       return a + t * (b - a);
///     });
///     map(kMix, {a, b, 0.25F}, {result});
class Formula {
 public:
  explicit Formula(const std::vector<Expr>& outputs);

  /// From a function of the operands that returns an Expr, or a vector of them.
  template <class Function, class... Given>
  static Formula of(const Function& function, const Given&... given) {
    if constexpr (std::is_invocable_v<Function, Given...>) {
      return Formula(std::vector<Expr>{function(given...)});
    } else {
      return of(function, given..., Expr::input(sizeof...(Given)));
    }
  }

  const Program& program() const { return program_; }

  /// An operand that is not read may be left empty.
  bool reads(int input) const {
    return input < program_.inputCount && program_.lastRead[input] != Program::kUnread;
  }

 private:
  Program program_;
};

}  // namespace paddle
