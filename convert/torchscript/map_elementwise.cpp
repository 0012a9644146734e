#include <cmath>
#include <limits>
#include <numbers>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Names = std::initializer_list<std::pair<const char*, const char*>>;

Term clipped(const Term& x, const Term& low, const Term& high) {
  if (low.exists() && high.exists()) return combine("clip", {x, low, high});
  return low.exists() ? combine("maximum", {x, low}) : combine("minimum", {x, high});
}

Term truncated(const Term& x) { return x.apply("sign") * x.apply("abs").apply("floor"); }

Term quotient(Call& c) {
  const std::string_view rounding = c.text("rounding_mode", "");
  if (rounding.empty()) return c.term(0) / c.term(1);
  return combine(rounding == "floor" ? "floor_divide" : "truncate_divide", {c.term(0), c.term(1)});
}

Term power(Call& c) {
  const Terms operands = promoted({c.term(0), c.term(1)});
  const std::optional<double> exponent =
      operands[1].rank() == 0 ? knownNumber(operands[1].value()) : std::nullopt;
  if (exponent == 2) return operands[0].apply("square");
  if (exponent == 0.5) return operands[0].apply("sqrt");
  return operands[0].apply("power", {operands[1]});
}

Term alpha(Call& c) { return c.termOr({2, "alpha"}, c.memory.term(true)); }

Term elu(const Term& x, double alpha, double scale, double inputScale) {
  if (inputScale == 1) return x.apply("elu", {alpha}) * scale;
  return where(x > 0, x, (combine("minimum", {x, 0}) * inputScale).apply("elu", {alpha})) * scale;
}

Term softplus(Call& c) {
  constexpr double kUnnoticed = 20;  // beyond this threshold, a float shows no difference
  const double beta = c.number(1, 1), threshold = c.number(2, kUnnoticed);
  const Term x = c.floats(0), smooth = (x * beta).apply("softplus") / beta;
  return threshold >= kUnnoticed ? smooth : where(x * beta > threshold, x, smooth);
}

/// Outside training it is the very same tensor.
Object dropout(Call& c, bool isPlain) {
  const double rate = c.number(1);
  refuseUnless(!c.flag(2) || rate == 0, "that stays on in predictions; call eval() before tracing");
  if (!isPlain || rate == 0) return c[0];
  return c.memory.view(
      c.view(0),
      [rate](const Term& x) {
        return x.apply("dropout", {}, {{"rate", rate}});
      },
      [](const Term&, const Term& content) { return content; }, true);
}

/// It may be the same tensor, for PyTorch has more types than we do.
Object converted(Call& c, DType type) {
  const View* x = c.view(0);
  const bool isPacked = x->isPacked && c.integer("memory_format", 0) == 0;
  if (type != c.term(0).type()) return c.tensor(c.term(0).as(type));
  return c.memory.tensor(c.term(0), isPacked, x->storage->origins);
}

Object to(Call& c) {
  const bool hasDevice = is<None, std::string_view>(c[1]);
  DType type = c.type("dtype", c.term(0).type());
  if (isTensor(c[1])) {
    type = c.term(1).type();
  } else if (const int place = hasDevice ? 2 : 1; is<int64_t>(c[place])) {
    type = c.type(place, type);
  }
  c.ignoreFrom(2);
  c["copy"];
  return converted(c, type);
}

void addFunctions(Mappers& m) {
  for (const auto& [name, op] : Names{{"neg", "negative"},
                                      {"abs", "abs"},
                                      {"sign", "sign"},
                                      {"square", "square"},
                                      {"floor", "floor"},
                                      {"ceil", "ceil"},
                                      {"round", "round"},
                                      {"bitwise_not", "not"}}) {
    m[name] = [op = op](Call& c) { return c.term(0).apply(op); };
  }
  for (const char* op : {"sqrt", "reciprocal", "exp", "log", "sin", "cos", "erf", "sigmoid", "tanh",
                         "silu", "mish"}) {
    m[op] = [op](Call& c) { return c.floats(0).apply(op); };
  }
  m["trunc"] = [](Call& c) { return truncated(c.term(0)); };
  m["rsqrt"] = [](Call& c) { return c.floats(0).apply("sqrt").apply("reciprocal"); };
  m["expm1"] = [](Call& c) { return c.floats(0).apply("exp") - 1; };
  m["log1p"] = [](Call& c) { return (c.floats(0) + 1).apply("log"); };
  m["log2"] = [](Call& c) { return c.floats(0).apply("log") / std::numbers::ln2; };
  m["log10"] = [](Call& c) { return c.floats(0).apply("log") / std::numbers::ln10; };
  m["tan"] = [](Call& c) { return c.floats(0).apply("sin") / c.floats(0).apply("cos"); };
  m["isnan"] = [](Call& c) { return combine("not_equal", {c.term(0), c.term(0)}); };
  m["isinf"] = [](Call& c) { return equal(c.floats(0).apply("abs"), kInfinity); };
  m["logical_not"] = [](Call& c) { return c.term(0).bools().apply("not"); };
}

void addActivations(Mappers& m) {
  m["relu"] = [](Call& c) {
    return c.term(0).type() == DType::Float32 ? c.term(0).apply("relu") : clipped(c.term(0), 0, {});
  };
  m["relu6"] = [](Call& c) { return clipped(c.term(0), 0, 6); };
  m["hardtanh"] = [](Call& c) { return clipped(c.term(0), c.termOr(1, -1), c.termOr(2, 1)); };
  m["hardswish"] = [](Call& c) { return c.term(0).apply("hard_swish"); };
  m["hardsigmoid"] = [](Call& c) { return clipped(c.term(0) * (1.0 / 6) + 0.5, 0, 1); };
  m["leaky_relu"] = [](Call& c) { return combine("leaky_relu", {c.term(0), c.termOr(1, 0.01)}); };
  m["prelu"] = [](Call& c) {
    const Term x = c.term(0), slope = c.weight(1);
    return x.apply("leaky_relu",
                   {x.rank() == 0 ? slope.reshaped({}) : slope.withRank(x.rank() - 1)});
  };
  m["rrelu"] = [](Call& c) {
    refuseUnless(!c.flag(3), "in training");
    return c.term(0).apply("leaky_relu", {(c.number(1, 1.0 / 8) + c.number(2, 1.0 / 3)) / 2});
  };
  m["elu"] = [](Call& c) { return elu(c.term(0), c.number(1, 1), c.number(2, 1), c.number(3, 1)); };
  m["celu"] = [](Call& c) { return elu(c.term(0), c.number(1, 1), 1, 1 / c.number(1, 1)); };
  m["selu"] = [](Call& c) { return elu(c.term(0), 1.6732632423543772, 1.0507009873554805, 1); };
  m["gelu"] = [](Call& c) {
    return c.term(0).apply(c.text("approximate", "none") == "tanh" ? "gelu_tanh" : "gelu");
  };
  m["softplus"] = softplus;
  m["log_sigmoid"] = [](Call& c) { return -(-c.term(0)).apply("softplus"); };
  m["softshrink"] = [](Call& c) {
    return c.term(0) - clipped(c.term(0), -c.number(1, 0.5), c.number(1, 0.5));
  };
  m["hardshrink"] = [](Call& c) {
    return where(c.term(0).apply("abs") > c.termOr(1, 0.5), c.term(0), 0);
  };
  m["threshold"] = [](Call& c) { return where(c.term(0) > c.term(1), c.term(0), c.term(2)); };
  m["glu"] = [](Call& c) {
    const Term x = c.term(0);
    const int64_t axis = c.integer(1, -1);
    const Term half = combine("floor_divide", {x.length(axis), 2});
    return x.sliced(axis, {}, half) * x.sliced(axis, half, {}).apply("sigmoid");
  };
  m["dropout"] = [](Call& c) { return dropout(c, true); };
  m["feature_dropout"] = m["alpha_dropout"] =
      m["feature_alpha_dropout"] = [](Call& c) { return dropout(c, false); };
}

void addArithmetic(Mappers& m) {
  for (const auto& [name, op] : Names{{"floor_divide", "floor_divide"},
                                      {"floordiv", "floor_divide"},
                                      {"remainder", "modulo"},
                                      {"maximum", "maximum"},
                                      {"minimum", "minimum"},
                                      {"clamp_min", "maximum"},
                                      {"clamp_max", "minimum"},
                                      {"eq", "equal"},
                                      {"ne", "not_equal"},
                                      {"lt", "less"},
                                      {"le", "less_equal"},
                                      {"gt", "greater"},
                                      {"ge", "greater_equal"}}) {
    m[name] = [op = op](Call& c) { return combine(op, {c.term(0), c.term(1)}); };
  }
  for (const auto& [name, op] : Names{{"and", "and"}, {"or", "or"}, {"xor", "not_equal"}}) {
    m[fmt::format("logical_{}", name)] = [op = op](Call& c) {
      return c.term(0).bools().apply(op, {c.term(1).bools()});
    };
    m[fmt::format("bitwise_{}", name)] = m[fmt::format("__{}__", name)] = [op = op](Call& c) {
      refuseUnless(c.term(0).type() == DType::Bool && c.term(1).type() == DType::Bool,
                   "on integers");
      return c.term(0).apply(op, {c.term(1)});
    };
  }
  m["add"] = [](Call& c) { return c.term(0) + c.term(1) * alpha(c); };
  m["sub"] = [](Call& c) { return c.term(0) - c.term(1) * alpha(c); };
  m["rsub"] = [](Call& c) { return c.term(1) - c.term(0) * alpha(c); };
  m["mul"] = m["multiply"] = [](Call& c) { return c.term(0) * c.term(1); };
  m["div"] = m["divide"] = m["true_divide"] = quotient;
  m["pow"] = power;
  m["fmod"] = [](Call& c) {
    return c.term(0) - combine("truncate_divide", {c.term(0), c.term(1)}) * c.term(1);
  };
  m["addcmul"] = [](Call& c) { return c.term(0) + c.term(1) * c.term(2) * c.termOr("value", 1); };
  m["addcdiv"] = [](Call& c) { return c.term(0) + c.term(1) / c.term(2) * c.termOr("value", 1); };
  m["lerp"] = [](Call& c) { return c.term(0) + (c.term(1) - c.term(0)) * c.term(2); };
  m["clamp"] =
      m["clip"] = [](Call& c) { return clipped(c.term(0), c.termOr(1, {}), c.termOr(2, {})); };
  m["where"] = [](Call& c) {
    refuseUnless(c.count() == 3, "with only a condition");
    return where(c.term(0), c.term(1), c.term(2));
  };
  m["masked_fill"] = [](Call& c) {
    return where(c.term(1), c.term(2).as(c.term(0).type()), c.term(0));
  };
}

}  // namespace

void addElementwiseOperators(Operators& table) {
  Mappers& m = table.tensors;
  addFunctions(m);
  addActivations(m);
  addArithmetic(m);
  m["clone"] = [](Call& c) { return c.term(0); };
  m["copy"] = m["fill"] = [](Call& c) {
    c.ignoreFrom(2);
    return c.term(1).as(c.term(0).type()).expanded(c.term(0).lengths());
  };
  m["zero"] = [](Call& c) {
    return c.memory.term(false).as(c.term(0).type()).expanded(c.term(0).lengths());
  };
  table.others["to"] = to;
  table.others["type_as"] = [](Call& c) { return converted(c, c.term(1).type()); };
  table.others["cpu"] =
      table.others["cuda"] = [](Call& c) { return converted(c, c.term(0).type()); };
}

}  // namespace paddle::convert::script
