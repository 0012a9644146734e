// Operators that work along axes, and products of matrices.

#include <algorithm>

#include "convert/graph/einsum.h"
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

Value einsumOfInputs(Operation& op) {
  constexpr int kMostTerms = 16;
  require(op.inputCount() <= kMostTerms, "it has more than {} inputs", kMostTerms);
  return einsum(op.builder, op.text("equation"), op.inputs());
}

const bool kReductionsRegistered = addMappers({
    {"ArgMax", placeOf("argmax")},
    {"ArgMin", placeOf("argmin")},
    {"CumSum", cumulativeSum},
    {"Einsum", einsumOfInputs},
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
