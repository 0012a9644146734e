// Operators that choose values by their places.

#include <numeric>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

Value slice(Operation& op) {
  Value x = op.input(0);
  const bool isOld = op.opset() < 10;
  const Values starts = isOld ? op.builder.integers(op.integers("starts")) : op.lengthsIn(1);
  const Values ends = isOld ? op.builder.integers(op.integers("ends")) : op.lengthsIn(2);
  Lengths axes = op.integersOrInput("axes", 3, 10);
  if (axes.empty()) axes = axesBetween(0, std::ssize(starts));
  const Lengths steps = op.hasInput(4) ? op.knownIntegers(4) : Lengths(axes.size(), 1);
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "it has {} starts, {} ends, {} axes and {} steps; expected as many of each",
          starts.size(), ends.size(), axes.size(), steps.size());
  constexpr int64_t kPastAnyAxis = INT32_MAX;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t end = knownInteger(ends[i]).value_or(0);
    const bool isOpen = steps[i] > 0 ? end >= kPastAnyAxis : end <= -kPastAnyAxis;
    x = sliced(op, x, axes[i], starts[i], isOpen ? nullptr : ends[i], steps[i]);
  }
  return x;
}

Value pad(Operation& op) {
  Value x = op.input(0);
  const bool isOld = op.opset() < 11;
  const Values pads = isOld ? op.builder.integers(op.integers("pads")) : op.lengthsIn(1);
  double value = isOld ? op.number("value", 0) : 0;
  if (!isOld && op.hasInput(2)) value = op.knownNumber(2);
  const Lengths axes = op.hasInput(3) ? op.knownIntegers(3) : axesBetween(0, x->rank());
  require(pads.size() == 2 * axes.size(), "it has {} pads for {} axes", pads.size(), axes.size());
  const std::string mode = op.choice("mode", {"constant", "reflect", "edge", "wrap"});

  Lengths padded;
  Values amounts;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Value& before = pads[i];
    const Value& after = pads[i + axes.size()];
    if (knownInteger(before) == 0 && knownInteger(after) == 0) continue;
    padded.push_back(axes[i]);
    amounts.insert(amounts.end(), {before, after});
  }
  if (padded.empty()) return x;
  return withLengths(op, "pad", x, amounts, {{"axes", padded}, {"mode", mode}, {"value", value}});
}

Value gather(Operation& op) {
  return gathered(op, op.input(0), op.integer("axis", 0), op.input(1));
}

Value gatherElements(Operation& op) {
  return op.add("gather_elements", {op.input(0), op.input(1)}, {{"axis", op.integer("axis", 0)}});
}

/// As a gather from the indexed axes, made into one.
Value gatherNd(Operation& op) {
  const Value x = op.input(0);
  const Value ids = op.input(1);
  const int64_t shared = op.integer("batch_dims", 0);
  const int64_t depth = fixedLength(ids, -1);
  require(shared >= 0 && shared < ids->rank() && depth >= 1 && shared + depth <= x->rank(),
          "ids of {} with batch_dims {} do not fit {}", textOfLengths(ids->dims), shared,
          textOfLengths(x->dims));
  Value place = op.builder.integer(0);
  for (int64_t axis = 0; axis < shared + depth; ++axis) {
    const Value length = op.builder.length(x, axis);
    Value id;
    if (axis < shared) {
      id = unsqueezed(op, placesBelow(op, length), axesBetween(1, ids->rank() - 1 - axis));
    } else {
      id = gathered(op, ids, -1, op.builder.integer(axis - shared));
      const Value isFromEnd = op.add("less", {id, op.builder.integer(0)});
      id = op.add("where", {isFromEnd, op.add("add", {id, length}), id});
    }
    place = axis == 0 ? id : op.add("add", {op.add("multiply", {place, length}), id});
  }
  return gathered(op, flattened(op, x, 0, shared + depth - 1), 0, place);
}

/// An assignment to a part of x, as a gather from x followed by the updates.
Value scatterNd(Operation& op) {
  const Value x = op.input(0);
  const Lengths ids = op.knownIntegers(1);
  const Lengths idDims = op.input(1)->dims;
  const Value updates = op.input(2);
  op.choice("reduction", {"none"});
  const int64_t depth = fixedLength(op.input(1), -1);
  const int64_t leading = std::ssize(idDims) - 1;
  require(depth >= 1 && depth <= x->rank() && updates->rank() == leading + x->rank() - depth,
          "ids of {} and updates of {} do not fit {}", textOfLengths(idDims),
          textOfLengths(updates->dims), textOfLengths(x->dims));
  for (int64_t axis = 0; axis < depth; ++axis) fixedLength(x, axis);
  const int64_t rows = productOf(std::span(x->dims).first(depth));
  op.countMadeValues(rows);
  const int64_t count = std::ssize(ids) / depth;
  Lengths sources(rows);
  std::iota(sources.begin(), sources.end(), 0);
  for (int64_t update = 0; update < count; ++update) {
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t id = ids[update * depth + axis];
      const int64_t length = x->dims[axis];
      require(id >= -length && id < length, "an id is {}, along an axis of {}", id, length);
      row = row * length + (id + length) % length;
    }
    sources[row] = rows + update;
  }
  const Values lengths = op.builder.lengths(x);
  Values asRows = {op.builder.integer(count)};
  asRows.insert(asRows.end(), lengths.begin() + depth, lengths.end());
  const Value both =
      op.add("concat", {flattened(op, x, 0, depth - 1), reshaped(op, updates, asRows)});
  return reshaped(op, gathered(op, both, 0, op.builder.constant(Tensor::of(sources))), lengths);
}

Value oneHot(Operation& op) {
  const Value ids = castTo(op, op.input(0), DType::Int64);
  const Value depth = castTo(op, scalarOf(op, op.input(1)), DType::Int64);
  const Value values = op.input(2);
  const Value places = placesBelow(op, depth);
  const Value column = unsqueezed(op, ids, {-1});
  const Value isHot =
      op.add("or", {op.add("equal", {column, places}),
                    op.add("equal", {column, op.add("subtract", {places, depth})})});
  const Value result = op.add("where", {isHot, gathered(op, values, 0, op.builder.integer(1)),
                                        gathered(op, values, 0, op.builder.integer(0))});
  return moved(op, result, -1, op.integer("axis", -1));
}

Value triangle(Operation& op) {
  const Value x = op.input(0);
  Value diagonal = unsqueezed(op, placesBelow(op, op.builder.length(x, -2)), {1});
  if (op.hasInput(1)) diagonal = op.add("add", {diagonal, scalarOf(op, op.input(1))});
  const Value isKept = op.add(op.flag("upper", true) ? "greater_equal" : "less_equal",
                              {placesBelow(op, op.builder.length(x, -1)), diagonal});
  return op.add("where", {isKept, x, numberLike(op, x, 0)});
}

const bool kIndexingRegistered = addMappers({
    {"Gather", gather},
    {"GatherElements", gatherElements},
    {"GatherND", gatherNd},
    {"OneHot", oneHot},
    {"Pad", pad},
    {"ScatterND", scatterNd},
    {"Slice", slice},
    {"Trilu", triangle},
});

}  // namespace
}  // namespace paddle::convert::onnx_reader
