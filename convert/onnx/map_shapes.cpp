// Operators that make tensors, or give their values another shape.

#include <algorithm>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

Operand constant(Operation& op) {
  if (op.has("value_int")) return {op.builder.integer(op.integer("value_int"))};
  if (op.has("value_float")) return {op.builder.number(op.number("value_float"))};
  if (op.has("value_ints")) return {op.builder.constant(Tensor::of(op.integers("value_ints")))};
  if (op.has("value_floats")) {
    const std::vector<double> values = op.numbers("value_floats");
    return {op.builder.constant(Tensor::of(std::vector<float>(values.begin(), values.end())))};
  }
  if (!op.has("value")) op.refuseUnread();
  return op.store(op.tensor("value"), false);
}

/// PyTorch stores equal tensors once, such as the scales of untrained norms. They must train apart.
/// Equal matrices are more likely tied.
Operand identity(Operation& op) {
  constexpr int64_t kLongestCopy = 1 << 14;
  const Operand& x = op.operand(0);
  if (!x.stored || !x.stored->isWeight) return x;
  const Tensor& data = x.stored->data;
  return data.shape().rank() == 1 && data.size() <= kLongestCopy ? op.store(data, true) : x;
}

Value constantOfShape(Operation& op) {
  const Value fill =
      op.has("value") ? op.builder.constant(op.tensor("value")) : op.builder.number(0);
  return withLengths(op, "expand", scalarOf(op, fill), op.lengthsIn(0));
}

Value range(Operation& op) {
  const Value start = scalarOf(op, op.input(0));
  const Value end = scalarOf(op, op.input(1));
  const Value step = scalarOf(op, op.input(2));
  if (start->type != DType::Float32) return op.add("range", {start, end, step});
  const Value count = op.add("ceil", {op.add("divide", {op.add("subtract", {end, start}), step})});
  const Value places = castTo(op, placesBelow(op, castTo(op, count, DType::Int64)), DType::Float32);
  return op.add("add", {op.add("multiply", {places, step}), start});
}

Value shape(Operation& op) {
  const Value x = op.input(0);
  const AxisSlice axes{0, op.integer("start", 0), op.integer("end", x->rank()), 1};
  const auto [first, count] = axes.placesIn(x->rank());
  if (count == 0) return op.builder.constant(Tensor::empty(cpu(), {0}, DType::Int64));
  Values lengths;
  for (const int64_t axis : axesBetween(first, first + count)) {
    lengths.push_back(op.builder.length(x, axis));
  }
  return op.add("stack", lengths, {{"axis", int64_t{0}}});
}

Value size(Operation& op) { return productOfLengths(op, op.builder.lengths(op.input(0))); }

/// Whether the lengths after the first only divide each sample of x in another way.
bool keepsSamples(const Value& x, const Values& lengths) {
  if (x->rank() < 2 || x->dims[0] != kFreeLength) return false;
  Lengths rest;
  for (size_t i = 1; i < lengths.size(); ++i) {
    rest.push_back(knownInteger(lengths[i]).value_or(-2));
    if (rest.back() < kFreeLength) return false;
  }
  const int64_t sample = productOf(std::span(x->dims).subspan(1));
  const int64_t wanted = productOf(rest);
  return sample != kFreeLength && (wanted == sample || (wanted == kFreeLength && x->rank() > 2));
}

Value reshape(Operation& op) {
  const Value x = op.input(0);
  Values lengths = op.lengthsIn(1);
  const bool copiesZeros = !op.flag("allowzero");
  for (int axis = 0; axis < std::ssize(lengths); ++axis) {
    if (copiesZeros && knownInteger(lengths[axis]) == 0) lengths[axis] = op.builder.length(x, axis);
  }
  // A model that was exported for one batch size has that number written into its shapes.
  if (const Value batch = lengths.empty() ? nullptr : op.freedBatch(lengths[0])) {
    if (keepsSamples(x, lengths)) lengths[0] = batch;
  }
  return reshaped(op, x, lengths);
}

Value flatten(Operation& op) {
  Value x = op.input(0);
  int64_t axis = op.integer("axis", 1);
  if (axis != x->rank()) axis = axisAmong(axis, x->rank());
  if (axis == x->rank()) x = unsqueezed(op, x, {axis});
  if (axis == 0) x = unsqueezed(op, x, {axis++});
  return flattened(op, flattened(op, x, axis, x->rank() - 1), 0, axis - 1);
}

Value squeeze(Operation& op) {
  Value x = op.input(0);
  Lengths axes = op.integersOrInput("axes", 1, 13);
  if (axes.empty()) {
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (fixedLength(x, axis) == 1) axes.push_back(axis);
    }
  }
  return axes.empty() ? x : op.add("squeeze", {x}, {{"axes", axes}});
}

Value unsqueeze(Operation& op) {
  return unsqueezed(op, op.input(0), op.opset() < 13 ? op.integers("axes") : op.knownIntegers(1));
}

Value transpose(Operation& op) {
  const Value x = op.input(0);
  Lengths reversed = axesBetween(0, x->rank());
  std::ranges::reverse(reversed);
  return transposed(op, x, op.integers("perm", reversed));
}

Value expand(Operation& op) { return withLengths(op, "expand", op.input(0), op.lengthsIn(1)); }

Value tile(Operation& op) {
  Value x = op.input(0);
  const Values repeats = op.lengthsIn(1);
  require(std::ssize(repeats) == x->rank(), "it has {} repeats for {} axes", repeats.size(),
          x->rank());
  for (int axis = 0; axis < std::ssize(repeats); ++axis) {
    if (knownInteger(repeats[axis]) == 1) continue;
    Values lengths = op.builder.integers(Lengths(repeats.size() + 1, 1));
    lengths[axis] = repeats[axis];
    const Value copies = withLengths(op, "expand", unsqueezed(op, x, {axis}), lengths);
    x = flattened(op, copies, axis, axis + 1);
  }
  return x;
}

Value concat(Operation& op) {
  return op.add("concat", op.inputs(), {{"axis", op.integer("axis")}});
}

Values split(Operation& op) {
  const Value x = op.input(0);
  const int64_t axis = op.integer("axis", 0);
  const int count = op.outputCount();
  require(count >= 1 && count <= kLongestSequence, "it has {} outputs; expected 1 to {}", count,
          kLongestSequence);
  Values lengths;
  if (op.opset() < 13) lengths = op.builder.integers(op.integers("split", Lengths{}));
  if (op.opset() >= 13 && op.hasInput(1)) lengths = op.lengthsIn(1);
  if (lengths.empty()) {
    require(op.integer("num_outputs", count) == count, "num_outputs is {}, but it has {} outputs",
            op.integer("num_outputs", count), count);
    const Value whole = op.builder.length(x, axis);
    const Value others = op.builder.integer(count - 1);
    const Value each =
        op.add("floor_divide", {op.add("add", {whole, others}), op.builder.integer(count)});
    lengths.assign(count, each);
    if (op.opset() >= 18) {
      lengths.back() = op.add("subtract", {whole, op.add("multiply", {each, others})});
    }
  }
  require(std::ssize(lengths) == count, "it has {} lengths for {} outputs", lengths.size(), count);
  return partsOf(op, x, axis, lengths);
}

Value blockSideFor(Operation& op, const Value& x) {
  require(x->rank() == 4, "the input is {}; expected 4 axes", textOfLengths(x->dims));
  require(op.integer("blocksize") > 0, "blocksize is not positive");
  return op.builder.integer(op.integer("blocksize"));
}

Value depthToSpace(Operation& op) {
  const Value x = op.input(0);
  const Value block = blockSideFor(op, x);
  const Values old = op.builder.lengths(x);
  const Value depth = op.add("floor_divide", {old[1], op.add("multiply", {block, block})});
  const Value blocks =
      op.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transposed(op, reshaped(op, x, {old[0], block, block, depth, old[2], old[3]}),
                       {0, 3, 4, 1, 5, 2})
          : transposed(op, reshaped(op, x, {old[0], depth, block, block, old[2], old[3]}),
                       {0, 1, 4, 2, 5, 3});
  return flattened(op, flattened(op, blocks, 4, 5), 2, 3);
}

Value spaceToDepth(Operation& op) {
  const Value x = op.input(0);
  const Value block = blockSideFor(op, x);
  const Values old = op.builder.lengths(x);
  const Value rows = op.add("floor_divide", {old[2], block});
  const Value columns = op.add("floor_divide", {old[3], block});
  const Value blocks = reshaped(op, x, {old[0], old[1], rows, block, columns, block});
  return flattened(op, transposed(op, blocks, {0, 3, 5, 1, 2, 4}), 1, 3);
}

const bool kShapesRegistered = addMappers({
    {"Concat", concat},
    {"Constant", constant},
    {"ConstantOfShape", constantOfShape},
    {"DepthToSpace", depthToSpace},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Identity", identity},
    {"Range", range},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Size", size},
    {"SpaceToDepth", spaceToDepth},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
});

}  // namespace
}  // namespace paddle::convert::onnx_reader
