#include <cmath>

#include "convert/onnx/idioms.h"
#include "convert/onnx/tensors.h"

namespace paddle::convert::onnx_reader {
namespace {

Mapper unary(const char* name) {
  return [name](Operation& op) { return op.add(name, {op.input(0)}); };
}

Mapper binary(const char* name) {
  return [name](Operation& op) { return op.add(name, {op.input(0), op.input(1)}); };
}

Value folded(Operation& op, const char* name) {
  Value result = op.input(0);
  for (int i = 1; i < op.inputCount(); ++i) result = op.add(name, {result, op.input(i)});
  return result;
}

Mapper variadic(const char* name) {
  return [name](Operation& op) { return folded(op, name); };
}

Value meanOfInputs(Operation& op) {
  return op.add("divide", {folded(op, "add"), op.builder.number(op.inputCount())});
}

Value divide(Operation& op) {
  const Value a = op.input(0);
  return op.add(a->type == DType::Float32 ? "divide" : "truncate_divide", {a, op.input(1)});
}

Value modulo(Operation& op) {
  const Value a = op.input(0);
  const Value b = op.input(1);
  if (!op.flag("fmod")) return op.add("modulo", {a, b});
  const Value size = op.add("modulo", {op.add("abs", {a}), op.add("abs", {b})});
  return op.add("multiply", {op.add("sign", {a}), size});
}

Value power(Operation& op) {
  const Value base = op.input(0);
  const Value exponent = op.input(1);
  const DType type = base->type == exponent->type ? base->type : DType::Float32;
  return castTo(op, op.add("power", {castTo(op, base, type), castTo(op, exponent, type)}),
                base->type);
}

Value clip(Operation& op) {
  const auto bound = [&](int index, const char* name) {
    if (op.opset() >= 11) return scalarOf(op, op.optionalInput(index));
    return op.has(name) ? op.builder.number(op.number(name)) : nullptr;
  };
  Value x = op.input(0);
  const Value low = bound(1, "min");
  const Value high = bound(2, "max");
  if (low && high) return op.add("clip", {x, low, high});
  if (low) return op.add("maximum", {x, low});
  return high ? op.add("minimum", {x, high}) : x;
}

Value where(Operation& op) { return op.add("where", {op.input(0), op.input(1), op.input(2)}); }

Value converted(Operation& op, DType type) {
  op.ignore("saturate");  // these two are about floats of 8 bits
  op.ignore("round_mode");
  return castTo(op, op.input(0), type);
}

Value cast(Operation& op) {
  struct Range {
    int64_t least, count;
  };
  // UINT8, INT8, UINT16 and INT16, at which values wrap round.
  static const std::map<int64_t, Range> kNarrow = {
      {2, {0, 256}}, {3, {-128, 256}}, {4, {0, 65536}}, {5, {-32768, 65536}}};
  constexpr int64_t kFloat16 = 10, kBrainFloat16 = 16;
  const int64_t to = op.integer("to");
  if (to == kFloat16 || to == kBrainFloat16) {
    op.warn("the model casts to floats of 16 bits; it now computes in float32 and rounds nothing");
  }
  Value wide = converted(op, widenedType(to));
  const auto narrow = kNarrow.find(to);
  if (narrow == kNarrow.end() || op.input(0)->type == DType::Bool) return wide;
  const Value least = op.builder.integer(narrow->second.least);
  const Value count = op.builder.integer(narrow->second.count);
  return op.add("add", {op.add("modulo", {op.add("subtract", {wide, least}), count}), least});
}

Value castLike(Operation& op) { return converted(op, op.input(1)->type); }

Value relu(Operation& op) {
  const Value x = op.input(0);
  if (x->type == DType::Float32) return op.add("relu", {x});
  return op.add("maximum", {x, op.builder.integer(0)});
}

Value leakyRelu(Operation& op) {
  return op.add("leaky_relu", {op.input(0), op.builder.number(op.number("alpha", 0.01))});
}

Value thresholdedRelu(Operation& op) {
  const Value x = op.input(0);
  const Value isAbove = op.add("greater", {x, op.builder.number(op.number("alpha", 1))});
  return op.add("where", {isAbove, x, op.builder.number(0)});
}

Value elu(Operation& op) {
  return op.add("elu", {op.input(0), op.builder.number(op.number("alpha", 1))});
}

Value selu(Operation& op) {
  const Value alpha = op.builder.number(op.number("alpha", 1.6732632423543772));
  return scaled(op, op.add("elu", {op.input(0), alpha}), op.number("gamma", 1.0507009873554805));
}

Value celu(Operation& op) {
  const double alpha = op.number("alpha", 1);
  require(alpha > 0, "alpha is {}; expected more than 0", alpha);
  const Value x = scaled(op, op.input(0), 1 / alpha);
  return scaled(op, op.add("elu", {x, op.builder.number(1)}), alpha);
}

Value gelu(Operation& op) {
  const bool isExact = op.choice("approximate", {"none", "tanh"}) == "none";
  return op.add(isExact ? "gelu" : "gelu_tanh", {op.input(0)});
}

Value swish(Operation& op) {
  const Value x = op.input(0);
  const double alpha = op.number("alpha", 1);
  if (alpha == 1) return op.add("silu", {x});
  return op.add("multiply", {x, op.add("sigmoid", {scaled(op, x, alpha)})});
}

Value hardSigmoid(Operation& op) {
  const Value line = op.add("add", {scaled(op, op.input(0), op.number("alpha", 0.2)),
                                    op.builder.number(op.number("beta", 0.5))});
  return op.add("clip", {line, op.builder.number(0), op.builder.number(1)});
}

Value tangent(Operation& op) {
  return op.add("divide", {op.add("sin", {op.input(0)}), op.add("cos", {op.input(0)})});
}

Value isNan(Operation& op) { return op.add("not_equal", {op.input(0), op.input(0)}); }

Value isInfinite(Operation& op) {
  const Value x = op.input(0);
  const bool positive = op.flag("detect_positive", true);
  const bool negative = op.flag("detect_negative", true);
  if (!positive && !negative) return op.add("less", {x, x});
  return op.add("equal", {positive && negative ? op.add("abs", {x}) : x,
                          op.builder.number(positive ? INFINITY : -INFINITY)});
}

Values dropout(Operation& op) {
  const Value x = op.input(0);
  op.ignore("seed");
  double rate = 0.5;
  if (op.opset() < 12) {
    rate = op.number("ratio", rate);
  } else if (op.hasInput(1)) {
    rate = op.knownNumber(1);
  }
  const bool isTraining = op.opset() >= 12 && op.hasInput(2) && op.knownNumber(2) != 0;
  const Value y = rate == 0 ? x : op.add("dropout", {x}, {{"rate", rate}});
  if (isTraining && rate != 0) {
    op.warn("the model was saved in training mode; its dropout now acts only in training");
    return {y};
  }
  if (op.outputCount() < 2 || op.opset() < 10) return {y};
  return {y, withLengths(op, "expand", op.builder.boolean(true), op.builder.lengths(x))};
}

const bool kElementwiseRegistered = addMappers({
    {"Abs", unary("abs")},
    {"Add", binary("add")},
    {"And", binary("and")},
    {"Cast", cast},
    {"CastLike", castLike},
    {"Ceil", unary("ceil")},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary("cos")},
    {"Div", divide},
    {"Dropout", dropout},
    {"Elu", elu},
    {"Equal", binary("equal")},
    {"Erf", unary("erf")},
    {"Exp", unary("exp")},
    {"Floor", unary("floor")},
    {"Gelu", gelu},
    {"Greater", binary("greater")},
    {"GreaterOrEqual", binary("greater_equal")},
    {"HardSigmoid", hardSigmoid},
    {"HardSwish", unary("hard_swish")},
    {"IsInf", isInfinite},
    {"IsNaN", isNan},
    {"LeakyRelu", leakyRelu},
    {"Less", binary("less")},
    {"LessOrEqual", binary("less_equal")},
    {"Log", unary("log")},
    {"Max", variadic("maximum")},
    {"Mean", meanOfInputs},
    {"Min", variadic("minimum")},
    {"Mish", unary("mish")},
    {"Mod", modulo},
    {"Mul", binary("multiply")},
    {"Neg", unary("negative")},
    {"Not", unary("not")},
    {"Or", binary("or")},
    {"PRelu", binary("leaky_relu")},
    {"Pow", power},
    {"Reciprocal", unary("reciprocal")},
    {"Relu", relu},
    {"Round", unary("round")},
    {"Selu", selu},
    {"Sigmoid", unary("sigmoid")},
    {"Sign", unary("sign")},
    {"Sin", unary("sin")},
    {"Softplus", unary("softplus")},
    {"Softsign", unary("softsign")},
    {"Sqrt", unary("sqrt")},
    {"Sub", binary("subtract")},
    {"Sum", variadic("add")},
    {"Swish", swish},
    {"Tan", tangent},
    {"Tanh", unary("tanh")},
    {"ThresholdedRelu", thresholdedRelu},
    {"Where", where},
    {"Xor", binary("not_equal")},
});

}  // namespace
}  // namespace paddle::convert::onnx_reader
