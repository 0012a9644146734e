// Reductions and products.

#include <algorithm>
#include <cmath>

#include "convert/graph/einsum.h"
#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

/// Argument 0 in the type that `dtype` asks for. Bools count as integers.
Term summand(Call& c) {
  const Term x = c.term(0);
  return x.as(c.type("dtype", x.type() == DType::Bool ? DType::Int64 : x.type()));
}

Term overAxes(Call& c, const Term& x, const char* op) {
  return x.reduced(op, c.integers(1), c.flag(2));
}

Term placeOfExtreme(Call& c, const std::string& op) {
  const Term x = c.term(0);
  if (c.has(1)) return x.apply(op, {}, {{"axis", c.integer(1)}, {"keep", c.integer(2, 0)}});
  const Term place = x.reshaped({-1}).apply(op, {}, {{"axis", 0}});
  return c.flag(2) ? place.withRank(x.rank()) : place;
}

Result extreme(Call& c, const std::string& op) {
  if (!c.has(1)) return c.term(0).reduced(op, {});
  if (isTensor(c[1]) || !isTensor(c[0])) return combine(op + "imum", {c.term(0), c.term(1)});
  return c.tuple({overAxes(c, c.term(0), op.c_str()), placeOfExtreme(c, "arg" + op)}, false);
}

Object topK(Call& c, int64_t k, int64_t axis, bool takesLargest) {
  const Term x = c.term(0);
  Terms results = (takesLargest ? x : -x).applyAll("top_k", {}, {{"axis", axis}, {"k", k}});
  if (!takesLargest) results[0] = -results[0];
  return c.tuple(results, false);
}

Object sorted(Call& c) {
  const int64_t axis = c.integer({1, "dim"}, -1);
  c["stable"];
  return topK(c, integerOf(c.memory, c.memory.number(c.term(0).length(axis))), axis,
              c.flag({2, "descending"}));
}

Term variance(Call& c) {
  const Term x = c.term(0);
  const bool isOfAll = is<bool>(c[1]);
  Lengths axes = isOfAll ? Lengths() : c.integers(1);
  if (axes.empty()) axes = axesBetween(0, x.rank());
  const double correction = c.number({isOfAll ? 1 : 2, "correction"}, 1);
  const Term squares = (x - x.reduced("mean", axes, true)).apply("square");
  const Term count = x.count(axes);
  return squares.reduced("mean", axes, c.flag({3, "keepdim"})) * (count / (count - correction));
}

Term norm(const Term& x, double order, const Lengths& axes, bool keepsAxes) {
  const auto sum = [&](const Term& parts) { return parts.reduced("sum", axes, keepsAxes); };
  if (order == 2) return sum(x.apply("square")).apply("sqrt");
  if (std::isinf(order)) return x.apply("abs").reduced(order > 0 ? "max" : "min", axes, keepsAxes);
  if (order == 0) return sum(x.bools().floats());
  return sum(x.apply("abs").apply("power", {order})).apply("power", {1 / order});
}

Term vectorNorm(Call& c) { return norm(summand(c), c.number(1, 2), c.integers(2), c.flag(3)); }

Term logSumExp(Call& c) {
  const Term x = c.floats(0);
  const Term most =
      combine("clip", {x.reduced("max", c.integers(1), true).apply("detach"), -3e38, 3e38});
  const Term result = overAxes(c, (x - most).apply("exp"), "sum").apply("log");
  return result + most.reshaped(result.lengths());
}

Term softmax(Call& c, const char* op) {
  return c.term(0).as(c.type(2, DType::Float32)).apply(op, {}, {{"axis", c.integer(1)}});
}

Term product(const Term& a, const Term& b) { return a.apply("matmul", {b}); }

Object einsumOfList(Call& c) {
  constexpr size_t kLongestEquation = 1000;
  const std::string equation(c.text(0));
  require(equation.size() <= kLongestEquation, "the equation has more than {} characters",
          kLongestEquation);
  refuseUnless(!takesDiagonal(equation), "with a diagonal");
  Values operands;
  for (const Term& term : c.terms(1)) operands.push_back(term.value());
  const Term result(c.memory.builder, einsum(c.memory.builder, equation, operands));
  c["path"];
  // Of one operand it can be a view.
  if (operands.size() > 1) return c.tensor(result, false);
  const Object only = c.items(1).front();
  if (!isTensor(only)) failToRead(only, "a tensor");
  return c.memory.tensor(result, false, std::get<const View*>(only)->storage->origins);
}

Term bilinear(Call& c) {
  const Term weight = c.weight(2);
  const Term pairs = (c.term(0).unsqueezed(-1) * c.term(1).unsqueezed(-2)).flattened(-2, -1);
  return linear(pairs, weight.flattened(1, 2), c.optionalWeight(3));
}

void addProducts(Operators& table) {
  Mappers& m = table.others;
  m["linear"] = [](Call& c) { return linear(c.term(0), c.weight(1), c.optionalWeight(2)); };
  m["matmul"] = m["mm"] = m["bmm"] = m["mv"] =
      m["dot"] = [](Call& c) { return product(c.term(0), c.term(1)); };
  m["outer"] = [](Call& c) { return c.term(0).unsqueezed(1) * c.term(1); };
  m["einsum"] = einsumOfList;
  m["bilinear"] = bilinear;
  table.tensors["addmm"] = table.tensors["baddbmm"] = [](Call& c) {
    const Term scaled = product(c.term(1), c.term(2)) * c.termOr("alpha", 1);
    const Term addend = c.term(0);
    return c.number("beta", 1) == 0 ? scaled : scaled + addend * c.number("beta", 1);
  };
  m["cosine_similarity"] = [](Call& c) {
    const Lengths axes = {c.integer(2, 1)};
    const auto unit = [&](const Term& x, const Term& other) {
      const Term whole = x.expanded(other.lengths());
      return whole / combine("maximum", {norm(whole, 2, axes, true), c.number(3, 1e-8)});
    };
    return (unit(c.term(0), c.term(1)) * unit(c.term(1), c.term(0))).reduced("sum", axes);
  };
}

}  // namespace

Term linear(const Term& x, const Term& weight, const Term& bias) {
  if (weight.rank() == 2) return x.apply("linear", {weight.swapped(0, 1), bias});
  return bias.exists() ? product(x, weight) + bias : product(x, weight);
}

void addReductionOperators(Operators& table) {
  addProducts(table);
  Mappers& m = table.tensors;
  m["sum"] = [](Call& c) { return overAxes(c, summand(c), "sum"); };
  m["mean"] = [](Call& c) { return overAxes(c, summand(c), "mean"); };
  m["amax"] = [](Call& c) { return overAxes(c, c.term(0), "max"); };
  m["amin"] = [](Call& c) { return overAxes(c, c.term(0), "min"); };
  m["any"] = [](Call& c) { return overAxes(c, c.term(0).bools(), "max"); };
  m["all"] = [](Call& c) { return overAxes(c, c.term(0).bools(), "min"); };
  m["max"] = [](Call& c) { return extreme(c, "max"); };
  m["min"] = [](Call& c) { return extreme(c, "min"); };
  m["argmax"] = [](Call& c) { return placeOfExtreme(c, "argmax"); };
  m["argmin"] = [](Call& c) { return placeOfExtreme(c, "argmin"); };
  m["topk"] = [](Call& c) {
    c.ignoreFrom(4);
    return topK(c, c.integer(1), c.integer(2, -1), c.flag(3, true));
  };
  m["sort"] = sorted;
  m["argsort"] = [](Call& c) { return cellOf(sorted(c))->items[1]; };
  m["cumsum"] = [](Call& c) { return summand(c).apply("cumsum", {}, {{"axis", c.integer(1)}}); };
  m["var"] = variance;
  m["std"] = [](Call& c) { return variance(c).apply("sqrt"); };
  m["norm"] = m["linalg_vector_norm"] = vectorNorm;
  m["frobenius_norm"] = [](Call& c) { return norm(c.term(0), 2, c.integers(1), c.flag(2)); };
  m["linalg_norm"] = [](Call& c) {
    const size_t axes = c.has(2) ? c.integers(2).size() : c.term(0).rank();
    refuseUnless(axes == 1 || !c.has(1), "of a matrix");
    return vectorNorm(c);
  };
  m["_weight_norm"] = [](Call& c) {
    Lengths axes = axesBetween(0, c.term(0).rank());
    std::erase(axes, c.integer(2, 0));
    return c.term(0) * (c.term(1) / norm(c.term(0), 2, axes, true));
  };
  m["logsumexp"] = logSumExp;
  m["softmax"] = [](Call& c) { return softmax(c, "softmax"); };
  m["log_softmax"] = [](Call& c) { return softmax(c, "log_softmax"); };
}

}  // namespace paddle::convert::script
