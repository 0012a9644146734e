#pragma once

// Short ways to say what many mappers need.

#include "convert/graph/constants.h"
#include "convert/onnx/operation.h"

namespace paddle::convert::onnx_reader {

/// A flag, as an attribute.
inline int64_t flagOf(bool isSet) { return isSet ? 1 : 0; }

inline Value castTo(Operation& op, const Value& x, DType type) {
  return op.add("cast", {x}, {{"to", nameOfType(type)}});
}

/// A constant of rank 0 with the type of `like`.
inline Value numberLike(Operation& op, const Value& like, double value) {
  return castTo(op, op.builder.number(value), like->type);
}

inline Value scaled(Operation& op, const Value& x, double factor) {
  return factor == 1 ? x : op.add("multiply", {x, op.builder.number(factor)});
}

/// An operator that takes x and then lengths.
inline Value withLengths(Operation& op, const std::string& name, const Value& x, Values lengths,
                         Attributes attributes = {}) {
  lengths.insert(lengths.begin(), x);
  return op.add(name, std::move(lengths), std::move(attributes));
}

inline Value reshaped(Operation& op, const Value& x, Values lengths) {
  return withLengths(op, "reshape", x, std::move(lengths));
}

/// Of a tensor with one element.
inline Value scalarOf(Operation& op, const Value& x) {
  return !x || x->rank() == 0 ? x : reshaped(op, x, {});
}

inline Value transposed(Operation& op, const Value& x, const Lengths& axes) {
  return op.add("transpose", {x}, {{"axes", axes}});
}

inline Value unsqueezed(Operation& op, const Value& x, const Lengths& axes) {
  return axes.empty() ? x : op.add("unsqueeze", {x}, {{"axes", axes}});
}

inline Value flattened(Operation& op, const Value& x, int64_t first, int64_t last) {
  return first == last ? x : op.add("flatten", {x}, {{"first", first}, {"last", last}});
}

inline Value sliced(Operation& op, const Value& x, int64_t axis, const Value& start,
                    const Value& end, int64_t step = 1) {
  return op.add("slice", {x, start, end}, {{"axis", axis}, {"step", step}});
}

inline Value flipped(Operation& op, const Value& x, int64_t axis) {
  return sliced(op, x, axis, nullptr, nullptr, -1);
}

inline Value gathered(Operation& op, const Value& x, int64_t axis, const Value& ids) {
  return op.add("gather", {x, ids}, {{"axis", axis}});
}

/// 0, 1, ... up to a length.
inline Value placesBelow(Operation& op, const Value& length) {
  return op.add("range", {op.builder.integer(0), length, op.builder.integer(1)});
}

inline Value productOfLengths(Operation& op, std::span<const Value> lengths) {
  Value product = lengths.empty() ? op.builder.integer(1) : lengths[0];
  for (size_t i = 1; i < lengths.size(); ++i) product = op.add("multiply", {product, lengths[i]});
  return product;
}

/// With axis `from` at `to`, and the others in their order.
inline Value moved(Operation& op, const Value& x, int64_t from, int64_t to) {
  from = axisAmong(from, x->rank());
  to = axisAmong(to, x->rank());
  if (from == to) return x;
  Lengths axes = axesBetween(0, x->rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return transposed(op, x, axes);
}

/// The length of an axis that may not be free.
inline int64_t fixedLength(const Value& x, int64_t axis) {
  const int64_t length = x->dims[axisAmong(axis, x->rank())];
  require(length != kFreeLength,
          "axis {} of {} is free; it must be fixed, in the model or by --input_shapes", axis,
          textOfLengths(x->dims));
  return length;
}

/// Parts of these lengths along an axis.
inline Values partsOf(Operation& op, const Value& x, int64_t axis, const Values& lengths) {
  Values parts;
  Value start = op.builder.integer(0);
  for (const Value& length : lengths) {
    require(knownInteger(length).value_or(0) >= 0, "a part has a negative length");
    const Value end = op.add("add", {start, length});
    parts.push_back(sliced(op, x, axis, start, end));
    start = end;
  }
  const int64_t whole = x->dims[axisAmong(axis, x->rank())];
  const int64_t total = knownInteger(start).value_or(whole);
  require(whole == kFreeLength || total == whole, "the parts add up to {}, but the axis has {}",
          total, whole);
  return parts;
}

}  // namespace paddle::convert::onnx_reader
