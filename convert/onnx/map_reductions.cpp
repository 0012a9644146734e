// Operators that work along axes, and products of matrices.

#include <algorithm>
#include <cctype>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

/// The axes of a Reduce operator, and how to reduce over them.
class Reduction {
 public:
  Reduction(Operation& op, int64_t axesAreInputSince)
      : op(op),
        x(op.input(0)),
        axes(op.integersOrInput("axes", 1, axesAreInputSince)),
        keeps(op.flag("keepdims", true)) {
    if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = axesBetween(0, x->rank());
  }

  Value kept(const char* name, const Value& value) const { return apply(name, value, true); }
  Value operator()(const char* name, const Value& value) const { return apply(name, value, keeps); }
  /// Of a value in which the axes have been kept.
  Value finished(const Value& value) const {
    return keeps || axes.empty() ? value : op.add("squeeze", {value}, {{"axes", axes}});
  }

  Operation& op;
  Value x;
  Lengths axes;
  bool keeps;

 private:
  Value apply(const char* name, const Value& value, bool keep) const {
    return axes.empty() ? value : op.add(name, {value}, {{"axes", axes}, {"keep", flagOf(keep)}});
  }
};

Value reduceSum(Operation& op) { return Reduction(op, 13)("sum", op.input(0)); }

/// One that is computed in `type` if the input is not floats.
Mapper reduction(DType type, Value (*formula)(const Reduction&)) {
  return [=](Operation& op) {
    Reduction reduce(op, 18);
    const DType own = reduce.x->type;
    if (own != DType::Float32) reduce.x = castTo(op, reduce.x, type);
    return castTo(op, formula(reduce), own);
  };
}

Value mean(const Reduction& reduce) { return reduce("mean", reduce.x); }
Value largest(const Reduction& reduce) { return reduce("max", reduce.x); }
Value least(const Reduction& reduce) { return reduce("min", reduce.x); }
Value l1(const Reduction& reduce) { return reduce("sum", reduce.op.add("abs", {reduce.x})); }
Value squares(const Reduction& reduce) {
  return reduce("sum", reduce.op.add("square", {reduce.x}));
}
Value l2(const Reduction& reduce) { return reduce.op.add("sqrt", {squares(reduce)}); }
Value logSum(const Reduction& reduce) { return reduce.op.add("log", {reduce("sum", reduce.x)}); }

Value logSumExp(const Reduction& reduce) {
  Operation& op = reduce.op;
  constexpr double kFinite = 3e38;  // so that a row of minus infinity gives that, and not NaN
  const Value shift = op.add("clip", {reduce.kept("max", reduce.x), op.builder.number(-kFinite),
                                      op.builder.number(kFinite)});
  const Value sum = reduce.kept("sum", op.add("exp", {op.add("subtract", {reduce.x, shift})}));
  return reduce.finished(op.add("add", {op.add("log", {sum}), shift}));
}

/// Multiplies the halves of each axis until one value is left.
Value product(const Reduction& reduce) {
  Operation& op = reduce.op;
  Value x = reduce.x;
  for (const int64_t axis : reduce.axes) {
    const auto part = [&](int64_t start, int64_t end) {
      return sliced(op, x, axis, op.builder.integer(start), op.builder.integer(end));
    };
    if (fixedLength(x, axis) == 0) {
      Values lengths = op.builder.lengths(x);
      lengths[axisAmong(axis, x->rank())] = op.builder.integer(1);
      x = withLengths(op, "expand", numberLike(op, x, 1), lengths);
    }
    for (int64_t count = fixedLength(x, axis); count > 1; count = (count + 1) / 2) {
      const int64_t half = count / 2;
      const Value pairs = op.add("multiply", {part(0, half), part(half, 2 * half)});
      x = count % 2 == 0 ? pairs
                         : op.add("concat", {pairs, part(count - 1, count)}, {{"axis", axis}});
    }
  }
  return reduce.finished(x);
}

Mapper placeOf(const char* name) {
  return [name](Operation& op) {
    const Value x = op.input(0);
    const int64_t axis = op.integer("axis", 0);
    const Attributes attributes = {{"axis", axis}, {"keep", flagOf(op.flag("keepdims", true))}};
    if (!op.flag("select_last_index")) return op.add(name, {x}, attributes);
    const Value last = op.add("subtract", {op.builder.length(x, axis), op.builder.integer(1)});
    return op.add("subtract", {last, op.add(name, {flipped(op, x, axis)}, attributes)});
  };
}

Values topK(Operation& op) {
  const Lengths k = op.opset() < 10 ? Lengths{op.integer("k")} : op.knownIntegers(1);
  require(k.size() == 1, "k has {} values; expected one", k.size());
  op.ignore("sorted");  // without it, any order will do
  const bool isLargest = op.flag("largest", true);
  const Value x = isLargest ? op.input(0) : op.add("negative", {op.input(0)});
  Values best = op.builder.addAll("top_k", {x}, {{"axis", op.integer("axis", -1)}, {"k", k[0]}});
  if (!isLargest) best[0] = op.add("negative", {best[0]});
  return best;
}

Value cumulativeSum(Operation& op) {
  const Lengths axes = op.knownIntegers(1);
  require(axes.size() == 1, "it has {} axes; expected one", axes.size());
  const int64_t axis = axes[0];
  const bool isReversed = op.flag("reverse");
  Value x = isReversed ? flipped(op, op.input(0), axis) : op.input(0);
  if (op.flag("exclusive")) {
    x = withLengths(op, "pad", x, op.builder.integers({1, 0}),
                    {{"axes", axes}, {"mode", "constant"}});
    x = sliced(op, x, axis, nullptr, op.builder.integer(-1));
  }
  x = op.add("cumsum", {x}, {{"axis", axis}});
  return isReversed ? flipped(op, x, axis) : x;
}

/// Before opset 13, these take the axis and all after it as one.
Mapper softmax(const char* name) {
  return [name](Operation& op) {
    const Value x = op.input(0);
    const int64_t axis = axisAmong(op.integer("axis", op.opset() < 13 ? 1 : -1), x->rank());
    if (op.opset() >= 13 || productOf(std::span(x->dims).subspan(axis + 1)) == 1) {
      return op.add(name, {x}, {{"axis", axis}});
    }
    const Value rows = op.add(name, {flattened(op, x, axis, x->rank() - 1)}, {{"axis", axis}});
    return reshaped(op, rows, op.builder.lengths(x));
  };
}

Value matMul(Operation& op) { return op.add("matmul", {op.input(0), op.input(1)}); }

Value gemm(Operation& op) {
  Value a = op.input(0);
  Value b = op.input(1);
  const Value c = op.optionalInput(2);
  require(a->rank() == 2 && b->rank() == 2, "the factors are {} and {}; expected matrices",
          textOfLengths(a->dims), textOfLengths(b->dims));
  if (op.flag("transA")) a = transposed(op, a, {1, 0});
  if (op.flag("transB")) b = transposed(op, b, {1, 0});
  const double alpha = op.number("alpha", 1);
  const double beta = op.number("beta", 1);
  const bool isLayer = a->type == DType::Float32 && op.dataOf(1) && alpha == 1;
  if (isLayer && (!c || (beta == 1 && c->dims == Lengths{b->dims[1]}))) {
    return op.add("linear", {a, b, c});
  }
  Value result = scaled(op, op.add("matmul", {a, b}), alpha);
  return c && beta != 0 ? op.add("add", {result, scaled(op, c, beta)}) : result;
}

/// An operand of Einsum, with a letter for each axis. Those of an ellipsis are digits, which count
/// from its end.
struct Term {
  bool has(char label) const { return labels.find(label) != std::string::npos; }

  Value value;
  std::string labels;
};

std::string withoutEllipsis(std::string labels, int64_t axes) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  require(std::ranges::all_of(labels, [](uint8_t label) { return std::isalpha(label) != 0; }),
          "the equation has '{}'; expected letters and one ellipsis", labels);
  for (int64_t axis = 0; dots != std::string::npos && axis < axes; ++axis) {
    labels.insert(dots, 1, static_cast<char>('0' + axis));
  }
  require(std::set(labels.begin(), labels.end()).size() == labels.size(),
          "'{}' has a letter twice; diagonals are not supported", labels);
  return labels;
}

/// With these axes in this order; it is summed over the others, and has length 1 in new ones.
Value arranged(Operation& op, const Term& term, const std::string& labels) {
  Lengths summed;
  std::string left;
  for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
    if (labels.find(term.labels[axis]) == std::string::npos) {
      summed.push_back(axis);
    } else {
      left += term.labels[axis];
    }
  }
  Lengths order;
  Lengths added;
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    const bool isNew = !term.has(labels[axis]);
    (isNew ? added : order).push_back(isNew ? axis : static_cast<int>(left.find(labels[axis])));
  }
  const Value x = summed.empty() ? term.value : op.add("sum", {term.value}, {{"axes", summed}});
  return unsqueezed(op, std::ranges::is_sorted(order) ? x : transposed(op, x, order), added);
}

/// The product of two terms, summed over the labels that are not `needed`.
Term contracted(Operation& op, const Term& a, const Term& b, const std::string& needed) {
  std::string stack, rows, inner, columns;
  const auto isNeeded = [&](char label) { return needed.find(label) != std::string::npos; };
  for (const char label : a.labels) {
    if (b.has(label)) (isNeeded(label) ? stack : inner) += label;
    if (!b.has(label) && isNeeded(label)) rows += label;
  }
  for (const char label : b.labels) {
    if (!a.has(label) && isNeeded(label)) columns += label;
  }
  // A space stands for an axis of length 1, where a matrix would have no rows or columns.
  const auto matrices = [&](const Term& term, std::string first, std::string second) {
    if (first.empty()) first = " ";
    if (second.empty()) second = " ";
    const int64_t middle = std::ssize(stack) + std::ssize(first);
    const Value x = arranged(op, term, stack + first + second);
    return flattened(op, flattened(op, x, middle, x->rank() - 1), std::ssize(stack), middle - 1);
  };
  Value result = op.add("matmul", {matrices(a, rows, inner), matrices(b, inner, columns)});
  if (rows.size() != 1 || columns.size() != 1) {
    Values lengths = op.builder.lengths(result);
    lengths.resize(stack.size());
    for (const char label : rows + columns) {
      const Term& owner = a.has(label) ? a : b;
      lengths.push_back(op.builder.length(owner.value, static_cast<int>(owner.labels.find(label))));
    }
    result = reshaped(op, result, lengths);
  }
  return {result, stack + rows + columns};
}

Value einsum(Operation& op) {
  constexpr int kMostTerms = 16;
  require(op.inputCount() <= kMostTerms, "it has more than {} inputs", kMostTerms);
  std::string equation = op.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<Term> terms;
  std::string all;
  int64_t ellipsis = 0;
  for (const Value& x : op.inputs()) {
    const size_t comma = rest.find(',');
    const int64_t unnamed = x->rank() + 3 - static_cast<int64_t>(std::min(comma, rest.size()));
    const Term& term = terms.emplace_back(x, withoutEllipsis(rest.substr(0, comma), unnamed));
    require(comma != std::string::npos && std::ssize(term.labels) == x->rank(),
            "the equation '{}' does not fit an input of {}", equation, textOfLengths(x->dims));
    if (term.has('0')) ellipsis = std::max(ellipsis, unnamed);
    all += term.labels;
    rest.erase(0, comma + 1);
  }
  require(rest.empty(), "the equation '{}' has more terms than there are inputs", equation);

  std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  output = withoutEllipsis(output, ellipsis);
  require(output.find_first_not_of(all) == std::string::npos,
          "the result of '{}' has a letter that no input has", equation);

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contracted(op, result, terms[i], needed);
  }
  return arranged(op, result, output);
}

const bool kReductionsRegistered = addMappers({
    {"ArgMax", placeOf("argmax")},
    {"ArgMin", placeOf("argmin")},
    {"CumSum", cumulativeSum},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"LogSoftmax", softmax("log_softmax")},
    {"MatMul", matMul},
    {"ReduceL1", reduction(DType::Int64, l1)},
    {"ReduceL2", reduction(DType::Float32, l2)},
    {"ReduceLogSum", reduction(DType::Float32, logSum)},
    {"ReduceLogSumExp", reduction(DType::Float32, logSumExp)},
    {"ReduceMax", reduction(DType::Int64, largest)},
    {"ReduceMean", reduction(DType::Float32, mean)},
    {"ReduceMin", reduction(DType::Int64, least)},
    {"ReduceProd", reduction(DType::Int64, product)},
    {"ReduceSum", reduceSum},
    {"ReduceSumSquare", reduction(DType::Int64, squares)},
    {"Softmax", softmax("softmax")},
    {"TopK", topK},
});

}  // namespace
}  // namespace paddle::convert::onnx_reader
