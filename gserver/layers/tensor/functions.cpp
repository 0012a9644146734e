#include "gserver/layers/tensor/functions.h"

#include "gserver/layers/activations.h"

namespace paddle {
namespace {

using E = const Expr&;
using X = const Exprs&;
using I = IntegerFunction;
using L = LibraryFunction;
using Gives = TensorFunction::Gives;

Expr atLeast(E a, E b) { return greater(a, b) + equal(a, b); }
/// The part of the gradient that goes to `a` when the larger of the two is taken.
Expr ifLarger(E a, E b, E g) { return g * (equal(a, b) * 0.5F + greater(a, b)); }
Expr ifTrue(E test, E then, E otherwise) { return ifPositive(abs(test), then, otherwise); }
/// `value`, unless `other` is a NaN: Max and Min hand on only that of their first operand.
Expr orNan(E value, E other) { return ifPositive(equal(other, other), value, other); }
Expr belowZero(E x) { return exp(min(x, 0)) - 1; }
Exprs noGradients(X x, E /*y*/, E /*g*/) {
  Exprs zeros(x.size(), Expr(0));
  return zeros;
}

class FunctionTable {
 public:
  Registry<TensorFunction> all{"function"};

  void add(const char* name, int arity, std::optional<I> onIds, Expr (*value)(X),
           Exprs (*gradients)(X, E y, E g), Gives gives = Gives::Same) {
    ElementwiseRule rule{name, std::vector(arity, Spread::Element), value, gradients};
    rule.steps = arity == 3 ? 2 : 1;  // they bring more constants
    all.add(name, {arity, std::move(rule), onIds, gives});
  }

  void addComparison(const char* name, I onIds, Expr (*value)(X)) {
    add(name, 2, onIds, value, noGradients, Gives::Truths);
  }

  void addFromLibrary(const char* name, int arity, std::optional<I> onIds, L function) {
    all.add(name, {.arity = arity, .onIds = onIds, .library = function});
  }

  void addActivations() {
    for (const std::string& name : activations().names()) {
      const auto* step = dynamic_cast<const Elementwise*>(activations().get(name).get());
      if (step == nullptr || name != step->rule().name) continue;
      TensorFunction function{.rule = step->rule()};
      if (name == "abs") function.onIds = I::Abs;
      if (name == "square") function.onIds = I::Square;
      all.add(name, std::move(function));
    }
  }
};

Registry<TensorFunction> allFunctions() {
  FunctionTable table;
  table.addActivations();
  // clang-format off
  table.add("negative", 1, I::Negative, [](X x) { return -x[0]; },
            [](X, E, E g) { return Exprs{-g}; });
  table.add("sign", 1, I::Sign, [](X x) { return greater(x[0], 0) - greater(0, x[0]); },
            noGradients);
  table.add("softplus", 1, {}, [](X x) { return max(x[0], 0) + log(1 + exp(-abs(x[0]))); },
            [](X x, E y, E g) { return Exprs{g * exp(x[0] - y)}; });
  table.add("detach", 1, I::First, [](X x) { return x[0]; }, noGradients);
  table.add("to_float", 1, I::First, [](X x) { return x[0]; },
            [](X, E, E g) { return Exprs{g}; }, Gives::Floats);
  table.add("to_ids", 1, I::First, [](X x) { return x[0]; }, noGradients, Gives::Ids);

  table.add("add", 2, I::Add, [](X x) { return x[0] + x[1]; },
            [](X, E, E g) { return Exprs{g, g}; });
  table.add("subtract", 2, I::Subtract, [](X x) { return x[0] - x[1]; },
            [](X, E, E g) { return Exprs{g, -g}; });
  table.add("multiply", 2, I::Multiply, [](X x) { return x[0] * x[1]; },
            [](X x, E, E g) { return Exprs{g * x[1], g * x[0]}; });
  table.add("divide", 2, {}, [](X x) { return x[0] / x[1]; },
            [](X x, E y, E g) { return Exprs{g / x[1], -(g / x[1]) * y}; });
  table.add("maximum", 2, I::Maximum, [](X x) { return orNan(max(x[0], x[1]), x[1]); },
            [](X x, E, E g) { return Exprs{ifLarger(x[0], x[1], g), ifLarger(x[1], x[0], g)}; });
  table.add("minimum", 2, I::Minimum, [](X x) { return orNan(min(x[0], x[1]), x[1]); },
            [](X x, E, E g) { return Exprs{ifLarger(x[1], x[0], g), ifLarger(x[0], x[1], g)}; });
  table.add("leaky_relu", 2, {}, [](X x) { return ifPositive(x[0], x[0], x[0] * x[1]); },
            [](X x, E, E g) { return Exprs{ifPositive(x[0], g, g * x[1]), g * min(x[0], 0)}; });
  table.add("elu", 2, {}, [](X x) { return ifPositive(x[0], x[0], x[1] * belowZero(x[0])); },
            [](X x, E y, E g) {
              return Exprs{ifPositive(x[0], g, g * (y + x[1])), g * belowZero(x[0])};
            });
  table.add("broadcast", 2, I::First, [](X x) { return x[0]; },
            [](X, E, E g) { return Exprs{g, 0}; });

  table.add("clip", 3, I::Clip, [](X x) { return clamp(x[0], x[1], x[2]); },
            [](X x, E, E g) {
              return Exprs{g * atLeast(x[0], x[1]) * atLeast(x[2], x[0]), g * greater(x[1], x[0]),
                           g * greater(x[0], x[2])};
            });
  table.add("where", 3, I::Where, [](X x) { return ifTrue(x[0], x[1], x[2]); },
            [](X x, E, E g) { return Exprs{0, ifTrue(x[0], g, 0), ifTrue(x[0], 0, g)}; });

  table.addComparison("less", I::Less, [](X x) { return greater(x[1], x[0]); });
  table.addComparison("less_equal", I::LessEqual, [](X x) { return atLeast(x[1], x[0]); });
  table.addComparison("greater", I::Greater, [](X x) { return greater(x[0], x[1]); });
  table.addComparison("greater_equal", I::GreaterEqual, [](X x) { return atLeast(x[0], x[1]); });
  table.addComparison("equal", I::Equal, [](X x) { return equal(x[0], x[1]); });
  table.addComparison("not_equal", I::NotEqual, [](X x) { return 1 - equal(x[0], x[1]); });
  // clang-format on

  table.addFromLibrary("sin", 1, {}, L::Sin);
  table.addFromLibrary("cos", 1, {}, L::Cos);
  table.addFromLibrary("floor", 1, I::First, L::Floor);
  table.addFromLibrary("ceil", 1, I::First, L::Ceil);
  table.addFromLibrary("round", 1, I::First, L::Round);
  table.addFromLibrary("power", 2, I::Power, L::Power);
  table.addFromLibrary("floor_divide", 2, I::FloorDivide, L::FloorDivide);
  table.addFromLibrary("modulo", 2, I::Modulo, L::Modulo);
  return std::move(table.all);
}

}  // namespace

const Registry<TensorFunction>& tensorFunctions() {
  static const Registry<TensorFunction> kAll = allFunctions();
  return kAll;
}

}  // namespace paddle
