// Reductions and products.

#include <algorithm>
#include <cmath>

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

/// A tensor with a letter for each axis.
struct Labelled {
  bool has(char label) const { return labels.find(label) != std::string::npos; }

  /// Sums over the axes that `wanted` lacks, and puts the others in its order.
  Term arranged(const std::string& wanted) const {
    Lengths axes, summed;
    for (const char label : wanted) {
      require(has(label), "no operand has the index {}", label);
      axes.push_back(static_cast<int64_t>(labels.find(label)));
    }
    for (int64_t axis = 0; axis < term.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) summed.push_back(axis);
    }
    axes.insert(axes.end(), summed.begin(), summed.end());
    const Term ordered = term.transposed(axes);
    return summed.empty() ? ordered
                          : ordered.reduced("sum", axesBetween(std::ssize(wanted), term.rank()));
  }

  Term term;
  std::string labels;
};

/// Makes one axis of `count` from `first` on, also of none.
Term asOneAxis(const Term& x, size_t first, size_t count) {
  return count == 0 ? x.unsqueezed(first) : x.flattened(first, first + count - 1);
}

/// One product of matrices. It sums over the labels that are not `needed` later.
Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string stack, rows, inner, columns;
  const auto isNeeded = [&](char label) { return needed.find(label) != std::string::npos; };
  for (const char label : a.labels) {
    if (b.has(label) || isNeeded(label))
      (!b.has(label) ? rows : isNeeded(label) ? stack : inner) += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label) && isNeeded(label)) columns += label;
  }
  const Term left = a.arranged(stack + rows + inner), right = b.arranged(stack + inner + columns);
  const size_t first = stack.size();
  const Term result =
      product(asOneAxis(asOneAxis(left, first, rows.size()), first + 1, inner.size()),
              asOneAxis(asOneAxis(right, first, inner.size()), first + 1, columns.size()));
  Terms lengths = result.lengths();
  lengths.resize(first);
  for (size_t i = 0; i < rows.size(); ++i) lengths.push_back(left.length(first + i));
  for (size_t i = 0; i < columns.size(); ++i)
    lengths.push_back(right.length(first + inner.size() + i));
  return {result.reshaped(lengths), stack + rows + columns};
}

/// Puts the last `count` of some digits in the place of an ellipsis.
std::string withoutEllipsis(std::string labels, size_t count) {
  const std::string digits = "01234567";
  const size_t place = labels.find("...");
  if (place != std::string::npos)
    labels.replace(place, 3, digits.substr(digits.size() - std::min(count, digits.size())));
  return labels;
}

Object einsum(Call& c) {
  constexpr size_t kLongestEquation = 1000;
  std::string equation(c.text(0));
  require(equation.size() <= kLongestEquation, "the equation has more than {} characters",
          kLongestEquation);
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow), all;
  std::vector<Labelled> operands;
  size_t unnamed = 0;
  for (const Term& term : c.terms(1)) {
    const std::string written = rest.substr(0, rest.find(','));
    rest.erase(0, written.size() + 1);
    const size_t count = term.rank() + 3 - written.size();
    if (written.find("...") != std::string::npos) unnamed = std::max(unnamed, count);
    const std::string labels =
        operands.emplace_back(Labelled{term, withoutEllipsis(written, count)}).labels;
    require(std::ssize(labels) == term.rank(), "'{}' does not fit a tensor of {} axes", written,
            term.rank());
    for (const char label : labels)
      refuseUnless(std::ranges::count(labels, label) == 1, "with a diagonal");
    all += labels;
  }
  require(!operands.empty() && rest.empty(), "'{}' does not fit {} tensors", equation,
          operands.size());
  std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; label <= 'z' && arrow == std::string::npos; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  output = withoutEllipsis(output, unnamed);

  Labelled result = operands.front();
  all.erase(0, result.labels.size());
  for (const Labelled& next : std::span(operands).subspan(1)) {
    result = contracted(result, next, all.erase(0, next.labels.size()) + output);
  }
  c["path"];
  // Of one operand it can be a view.
  if (operands.size() > 1) return c.tensor(result.arranged(output), false);
  const Object only = c.items(1).front();
  if (!isTensor(only)) failToRead(only, "a tensor");
  return c.memory.tensor(result.arranged(output), false,
                         std::get<const View*>(only)->storage->origins);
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
  m["einsum"] = einsum;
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
