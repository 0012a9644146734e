// The operators that go element by element.

#include <algorithm>

#include "convert/lower/pieces.h"
#include "gserver/layers/activations.h"

namespace paddle::convert {
namespace {

Place activated(Draft& draft, Place x, const std::string& activation) {
  LayerConfig* layer = openLayerOf(draft, x);
  if (layer == nullptr || layer->has_active_type()) return apply(draft, activation, {x});
  layer->set_active_type(activation);
  return x;
}

/// `function` is the operator's name among the engine's.
void registerFunction(const std::string& op, const std::string& function) {
  registerOperator(op, [function](Draft& draft, const Node& node) {
    const Places x = operandsOf(draft, node);
    const bool isActivation = std::ranges::count(activations().names(), function) > 0;
    return isActivation ? activated(draft, x[0], function) : apply(draft, function, x);
  });
}

Place lowerAdd(Draft& draft, const Node& node) {
  const Places x = operandsOf(draft, node);
  const bool isOfEqualRows = x[0].dims == x[1].dims && !x[0].stored && !x[1].stored &&
                             !x[0].holdsIds && draft.shapeOf(x[0]).size == draft.shapeOf(x[1]).size;
  return isOfEqualRows ? draft.add(ordinaryLayer("addto", x), x[0].dims) : apply(draft, "add", x);
}

Place lowerPower(Draft& draft, const Node& node) {
  const Places x = operandsOf(draft, node);
  if (numberIn(x[1]) == 2) return activated(draft, x[0], "square");
  return apply(draft, "power", x);
}

Place lowerTruncateDivide(Draft& draft, const Node& node) {
  const Places x = operandsOf(draft, node);
  const auto both = [&](const char* function) {
    return Places{apply(draft, function, {x[0]}), apply(draft, function, {x[1]})};
  };
  if (!x[0].holdsIds) {
    const Place quotient = apply(draft, "divide", x);
    return apply(draft, "multiply",
                 {apply(draft, "sign", {quotient}),
                  apply(draft, "floor", {apply(draft, "abs", {quotient})})});
  }
  return apply(draft, "multiply",
               {apply(draft, "floor_divide", both("abs")), apply(draft, "multiply", both("sign"))});
}

Place lowerCast(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const DType type = node.outputs[0]->type;
  if (type == DType::Bool) return apply(draft, "not_equal", {x, numberLike(x, 0)});
  return type == DType::Int64 ? asIds(draft, x) : asFloats(draft, x);
}

Place lowerNot(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  return apply(draft, "equal", {x, numberLike(x, 0)});
}

Place lowerWhere(Draft& draft, const Node& node) {
  Places x = operandsOf(draft, node);
  if (x[1].holdsIds) x[0] = asIds(draft, x[0]);
  return apply(draft, "where", x);
}

Place lowerClip(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const Place low = draft[node.inputs[1]];
  const Place high = draft[node.inputs[2]];
  if (!x.holdsIds && numberIn(low) == 0 && numberIn(high) == 6) return activated(draft, x, "relu6");
  return apply(draft, "clip", {x, low, high});
}

Place lowerLeakyRelu(Draft& draft, const Node& node) {
  const Places operands = operandsOf(draft, node);
  const Place& x = operands[0];
  const Place& slope = operands[1];
  const int64_t count = productOf(slope.dims);
  const bool isForChannels = x.rank() >= 2 && x.dims == outputDims(node) &&
                             (count == 1 || (x.dims[1] == count && slope.rank() >= x.rank() - 1 &&
                                             slope.dims[slope.rank() - x.rank() + 1] == count));
  const bool isLearnt = isForChannels && slope.stored && slope.stored->weight;
  const std::string weight =
      isLearnt && isInRows(draft, x, 1) ? draft.parameterOf(slope, {1, count}) : "";
  if (weight.empty()) return apply(draft, "leaky_relu", operands);
  LayerConfig layer = ordinaryLayer("prelu", {x});
  layer.mutable_inputs(0)->set_input_parameter_name(weight);
  layer.set_partial_sum(draft.shapeOf(x).size / count);
  return draft.add(std::move(layer), x.dims);
}

bool registerElementwise() {
  for (const char* op :
       {"negative", "abs",       "sign",       "square",   "floor",      "ceil",    "round",
        "detach",   "sqrt",      "reciprocal", "log",      "sin",        "cos",     "erf",
        "relu",     "sigmoid",   "tanh",       "softplus", "softsign",   "gelu",    "gelu_tanh",
        "silu",     "mish",      "hard_swish", "subtract", "multiply",   "divide",  "floor_divide",
        "modulo",   "maximum",   "minimum",    "less",     "less_equal", "greater", "greater_equal",
        "equal",    "not_equal", "elu"}) {
    registerFunction(op, op);
  }
  registerFunction("exp", "exponential");
  registerFunction("and", "minimum");
  registerFunction("or", "maximum");
  registerOperator("add", lowerAdd);
  registerOperator("power", lowerPower);
  registerOperator("truncate_divide", lowerTruncateDivide);
  registerOperator("cast", lowerCast);
  registerOperator("not", lowerNot);
  registerOperator("where", lowerWhere);
  registerOperator("clip", lowerClip);
  return registerOperator("leaky_relu", lowerLeakyRelu);
}

const bool kElementwiseRegistered = registerElementwise();

}  // namespace
}  // namespace paddle::convert
