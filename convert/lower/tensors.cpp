// The operators that move values or work along axes.

#include <algorithm>

#include "convert/graph/builder.h"
#include "convert/lower/pieces.h"

namespace paddle::convert {
namespace {

int axisOf(const Node& node) { return static_cast<int>(node.attributes.integer("axis")); }

int64_t fixedInteger(const Value& value) {
  const std::optional<int64_t> known = knownInteger(value);
  require(known.has_value(), "a length depends on the data; expected one that shapes decide");
  return known.value_or(0);
}

// Shapes.

/// The free length is counted, as a sum of ones.
Place lowerLength(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const Place one = numberLike({.holdsIds = true}, 1);
  const int64_t length = x.dims[axisOf(node)];
  if (length != kFreeLength) return numberLike(one, static_cast<double>(length));
  return reduced(draft, "sum", expanded(draft, one, {kFreeLength}, x), {0});
}

Place lowerExpand(Draft& draft, const Node& node) {
  Place x = draft[node.inputs[0]];
  const Lengths& dims = outputDims(node);
  if (x.dims == dims) return x;
  require(std::ranges::count(dims, kFreeLength) == std::ranges::count(x.dims, kFreeLength),
          "it expands to a length that the data decides; expected one that shapes decide");
  return expanded(draft, x, dims);
}

Place lowerExpandLike(Draft& draft, const Node& node) {
  return expanded(draft, draft[node.inputs[0]], outputDims(node), draft[node.inputs[1]]);
}

Place lowerTranspose(Draft& draft, const Node& node) {
  Place x = draft[node.inputs[0]];
  const Lengths axes = node.attributes.integers("axes");
  Lengths moved = axes;
  std::erase_if(moved, [&](int64_t axis) { return x.dims[axis] == 1; });
  if (std::ranges::is_sorted(moved)) return x;
  LayerConfig layer = tensorLayer(draft, "transpose", {x});
  layer.mutable_tensor()->mutable_axes()->Add(axes.begin(), axes.end());
  return draft.add(std::move(layer), outputDims(node));
}

Place joined(Draft& draft, Places parts, int axis, const Lengths& dims) {
  const auto isEmpty = [&](const Place& part) { return part.dims[axis] == 0; };
  if (!std::ranges::all_of(parts, isEmpty)) std::erase_if(parts, isEmpty);
  if (parts.size() == 1) return parts.front();
  if (std::ranges::all_of(parts, [&](const Place& x) { return isInRows(draft, x, axis); })) {
    return draft.add(ordinaryLayer("concat", parts), dims);
  }
  LayerConfig layer = tensorLayer(draft, "concat", parts);
  layer.mutable_tensor()->add_axes(axis);
  return draft.add(std::move(layer), dims);
}

Place lowerConcat(Draft& draft, const Node& node) {
  return joined(draft, operandsOf(draft, node), axisOf(node), outputDims(node));
}

Place lowerStack(Draft& draft, const Node& node) {
  Places parts = operandsOf(draft, node);
  for (Place& part : parts) part.dims.insert(part.dims.begin() + axisOf(node), 1);
  return joined(draft, parts, axisOf(node), outputDims(node));
}

Place lowerSlice(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const int axis = axisOf(node);
  const int64_t step = node.attributes.integer("step", 1);
  const Value start = inputOf(node, 1);
  const Value end = inputOf(node, 2);
  const int64_t length = x.dims[axis] == kFreeLength ? INT64_MAX : x.dims[axis];
  return sliced(draft, x,
                {{axis, start ? fixedInteger(start) : (step > 0 ? 0 : -1),
                  end ? fixedInteger(end) : (step > 0 ? length : -length - 1), step}});
}

Place lowerGather(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const Place ids = draft[node.inputs[1]];
  const int axis = axisOf(node);
  if (const auto number = numberIn(ids); number && x.dims[axis] != kFreeLength) {
    const auto id = static_cast<int64_t>(*number);
    const int first = axisAmong(id, x.dims[axis]);
    return x.dims[axis] == 1 ? x : sliced(draft, x, {{axis, first, first + int64_t{1}, 1}});
  }
  // Not an `embedding`, for which the id -1 is a row of zeros.
  if (x.stored) draft.settleRange(ids, x.dims[axis]);
  return gathered(draft, x, ids, axis);
}

Place lowerGatherElements(Draft& draft, const Node& node) {
  return gatheredElements(draft, draft[node.inputs[0]], draft[node.inputs[1]], axisOf(node));
}

Place lowerPad(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  Lengths befores(x.rank());
  Lengths afters(x.rank());
  size_t next = 1;
  for (const int64_t axis : node.attributes.integers("axes")) {
    befores[axis] = fixedInteger(node.inputs[next++]);
    afters[axis] = fixedInteger(node.inputs[next++]);
  }
  return padded(draft, x, befores, afters, node.attributes.text("mode", "constant"),
                node.attributes.number("value", 0));
}

/// The builder evaluates all but the longest, which are running sums of their step.
Place lowerRange(Draft& draft, const Node& node) {
  const Place step = draft[node.inputs[2]];
  LayerConfig layer = tensorLayer(draft, "cumsum", {expanded(draft, step, outputDims(node))});
  layer.mutable_tensor()->add_axes(0);
  const Place sums = draft.add(std::move(layer), outputDims(node));
  return apply(draft, "add", {apply(draft, "subtract", {sums, step}), draft[node.inputs[0]]});
}

// Resizing.

/// Output i is taken from the position i * step + first.
struct Line {
  double step, first;
};

Line sourceLine(const std::string& coordinates, double from, double to, double scale) {
  if (coordinates == "asymmetric") return {1 / scale, 0};
  if (coordinates == "align_corners") return {to > 1 ? (from - 1) / (to - 1) : 0, 0};
  if (coordinates == "pytorch_half_pixel" && to <= 1) return {0, 0};
  return {1 / scale, 0.5 / scale - 0.5};
}

/// The layer rounds down. The nudge decides the ties that double arithmetic would blur.
double shiftFor(const std::string& rounding, const Line& line) {
  constexpr double kNudge = 1e-9;
  if (rounding == "floor") return line.first == 0 ? 0 : kNudge;
  if (rounding == "ceil") return 1 - kNudge;
  return rounding == "round_prefer_floor" ? 0.5 - kNudge : 0.5 + kNudge;
}

Place lowerResize(Draft& draft, const Node& node) {
  constexpr int kFirstSpatial = 2;
  const Place x = draft[node.inputs[0]];
  const Attributes& given = node.attributes;
  const Lengths& dims = node.outputs[0]->dims;
  const std::string mode = given.text("mode", "nearest");
  const std::vector<double> scales = given.numbers("scales", std::vector<double>{});
  LayerConfig layer = tensorLayer(draft, "resize", {asFloats(draft, x)}, mode);
  TensorConfig& config = *layer.mutable_tensor();
  for (int axis = kFirstSpatial; axis < x.rank(); ++axis) {
    require(x.dims[axis] > 0 && dims[axis] > 0, "it resizes {} to {}; expected fixed lengths",
            textOfLengths(x.dims), textOfLengths(dims));
    const auto from = static_cast<double>(x.dims[axis]);
    const auto to = static_cast<double>(dims[axis]);
    Line line = sourceLine(given.text("coordinates", "half_pixel"), from, to,
                           scales.empty() ? to / from : scales[axis - kFirstSpatial]);
    if (mode == "nearest") line.first += shiftFor(given.text("rounding", "floor"), line);
    config.add_axes(axis);
    config.add_dims(dims[axis]);
    config.add_values(line.step);
    config.add_values(line.first);
  }
  if (mode == "cubic") layer.set_slope(given.number("cubic_coefficient", -0.75));
  const Place y = draft.add(std::move(layer), dims);
  return x.holdsIds ? asIds(draft, y) : y;
}

// Over axes.

Place alongAxis(Draft& draft, const std::string& type, const Place& x, int axis,
                const std::string& function = "") {
  LayerConfig layer = tensorLayer(draft, type, {x}, function);
  layer.mutable_tensor()->add_axes(axis);
  return draft.add(std::move(layer), x.dims);
}

Place lowerReduction(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  Lengths axes = node.attributes.integers("axes", Lengths{});
  std::ranges::sort(axes);
  const bool isGlobalPool = (node.op == "mean" || node.op == "max") && x.rank() == 4 &&
                            axes == Lengths{2, 3} && isInImages(draft, x);
  if (!isGlobalPool) return reduced(draft, node.op, x, axes);
  LayerConfig layer = ordinaryLayer("pool", {x});
  layer.mutable_pool()->set_pool_type(node.op == "max" ? "max" : "avg");
  layer.mutable_pool()->set_adaptive(true);
  layer.mutable_pool()->set_output_x(1);
  return draft.add(std::move(layer), outputDims(node));
}

Place lowerPlaceOfExtreme(Draft& draft, const Node& node) {
  return reduced(draft, node.op, draft[node.inputs[0]], {axisOf(node)});
}

Places lowerTopK(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  LayerConfig layer = tensorLayer(draft, "top_k", {asFloats(draft, x)});
  layer.mutable_tensor()->add_axes(axisOf(node));
  layer.mutable_tensor()->add_dims(node.attributes.integer("k"));
  const Place ids = draft.add(std::move(layer), outputDims(node));
  return {gatheredElements(draft, x, ids, axisOf(node)), ids};
}

Place lowerCumsum(Draft& draft, const Node& node) {
  return alongAxis(draft, "cumsum", draft[node.inputs[0]], axisOf(node));
}

Place lowerSoftmax(Draft& draft, const Node& node) {
  Place x = draft[node.inputs[0]];
  const int axis = axisOf(node);
  LayerConfig* layer = openLayerOf(draft, x);
  const bool isAcrossRows = node.op == "softmax" && layer != nullptr && !layer->has_active_type() &&
                            isInRows(draft, x, axis) && draft.shapeOf(x).size == x.dims[axis];
  if (!isAcrossRows) return alongAxis(draft, "softmax", x, axis, node.op);
  layer->set_active_type("softmax");
  return x;
}

Place lowerCrossEntropy(Draft& draft, const Node& node) {
  const int axis = axisOf(node);
  const Place logs = alongAxis(draft, "softmax", draft[node.inputs[0]], axis, "log_softmax");
  Lengths dims = logs.dims;
  dims[axis] = 1;
  const Place labels = draft[node.inputs[1]].as(dims);
  draft.settleRange(labels, logs.dims[axis]);
  return apply(draft, "negative", {gatheredElements(draft, logs, labels, axis)});
}

bool registerTensors() {
  for (const char* op : {"reshape", "flatten", "squeeze", "unsqueeze"}) {
    registerOperator(op, [](Draft& draft, const Node& node) { return draft[node.inputs[0]]; });
  }
  for (const char* op : {"sum", "mean", "max", "min"}) registerOperator(op, lowerReduction);
  const std::pair<const char*, Place (*)(Draft&, const Node&)> others[] = {
      {"length", lowerLength},
      {"expand", lowerExpand},
      {"expand_like", lowerExpandLike},  // only `withFreeBatch` makes it
      {"transpose", lowerTranspose},
      {"concat", lowerConcat},
      {"stack", lowerStack},
      {"slice", lowerSlice},
      {"gather", lowerGather},
      {"gather_elements", lowerGatherElements},
      {"pad", lowerPad},
      {"resize", lowerResize},
      {"range", lowerRange},
      {"argmax", lowerPlaceOfExtreme},
      {"argmin", lowerPlaceOfExtreme},
      {"cumsum", lowerCumsum},
      {"softmax", lowerSoftmax},
      {"log_softmax", lowerSoftmax},
      {"cross_entropy", lowerCrossEntropy},
  };
  for (const auto& [op, lower] : others) registerOperator(op, lower);
  return registerOperatorOfMany("top_k", lowerTopK);
}

const bool kTensorsRegistered = registerTensors();

}  // namespace
}  // namespace paddle::convert
