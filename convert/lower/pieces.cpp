#include "convert/lower/pieces.h"

#include <algorithm>

#include "gserver/layers/definition.h"
#include "math/tensor_math.h"

namespace paddle::convert {
namespace {

constexpr int64_t kMostFilled = int64_t{1} << 27;

int64_t productFrom(int axis, const Lengths& dims) {
  return productOf(std::span(dims).subspan(axis));
}

Place reshapedInLayer(Draft& draft, const Place& x, const Lengths& dims) {
  LayerConfig layer = tensorLayer(draft, "reshape", {x});
  layer.mutable_tensor()->mutable_dims()->Add(dims.begin(), dims.end());
  return draft.add(std::move(layer), x.dims);
}

/// Any number of rows, of the axes from `axis` on.
Lengths rowsFrom(int axis, Lengths dims) {
  dims.erase(dims.begin(), dims.begin() + axis);
  dims.insert(dims.begin(), kFreeLength);
  return dims;
}

/// The passes fuse a function only if it reads whole rows. So the axes before a row become one,
/// where every operand has all of them or none.
void readInRows(const Draft& draft, Places& operands, const Lengths& output) {
  const auto isFull = [&](const Place& x) { return !x.stored && x.dims == output; };
  const auto full = std::ranges::find_if(operands, isFull);
  if (full == operands.end() || full->holdsIds || productOf(output) == 0) return;
  const int rank = full->rank();
  int axis = std::min(1, rank);
  while (axis <= rank && !isInRows(draft, *full, axis)) ++axis;
  if (axis > rank) return;
  const auto ownAxis = [&](const Place& x) { return std::max(0, x.rank() - (rank - axis)); };
  for (const Place& x : operands) {
    if (!isFull(x) && productOf(std::span(x.dims).first(ownAxis(x))) != 1) return;
  }
  for (Place& x : operands) {
    x.dims =
        isFull(x) ? rowsFrom(axis, output) : Lengths(x.dims.begin() + ownAxis(x), x.dims.end());
  }
}

}  // namespace

Place constantOf(const Tensor& values, Lengths dims) {
  auto stored = std::make_shared<ValueInfo>(
      ValueInfo{.type = values.type(), .dims = lengthsOf(values.shape()), .data = values});
  return {.stored = std::move(stored),
          .dims = std::move(dims),
          .holdsIds = values.type() == DType::Int64};
}

Place filledWith(float value, int64_t count) {
  require(count >= 0 && count <= kMostFilled, "it needs a constant of {} values; the limit is {}",
          count, kMostFilled);
  return constantOf(Tensor::of(std::vector(count, value)), {count});
}

Place numberLike(const Place& like, double value) {
  if (like.holdsIds) return constantOf(Tensor::of(Lengths{static_cast<int64_t>(value)}), {});
  return filledWith(static_cast<float>(value), 1).as({});
}

std::optional<double> numberIn(const Place& place) {
  constexpr int64_t kLargestExact = int64_t{1} << 53;
  if (!place.stored || !place.stored->isConstant() || place.stored->data.size() != 1) return {};
  const Tensor& data = place.stored->data;
  if (!place.holdsIds) return convertedTo(DType::Float32, data).toVector<float>().front();
  const int64_t id = data.toVector<int64_t>().front();
  if (id < -kLargestExact || id > kLargestExact) return {};
  return static_cast<double>(id);
}

Places operandsOf(const Draft& draft, const Node& node) {
  Places all;
  all.reserve(node.inputs.size());
  for (const Value& input : node.inputs) all.push_back(draft[input]);
  return all;
}

const Lengths& outputDims(const Node& node) { return node.outputs.front()->dims; }

LayerConfig tensorLayer(Draft& draft, const std::string& type, const Places& inputs,
                        const std::string& function) {
  LayerConfig layer;
  layer.set_type("tensor_" + type);
  layer.set_name(function.empty() ? type : function);
  if (!function.empty()) layer.mutable_tensor()->set_function(function);
  for (const Place& input : inputs) draft.connect(layer, input);
  return layer;
}

LayerConfig ordinaryLayer(const std::string& type, const Places& inputs) {
  LayerConfig layer;
  layer.set_type(type);
  for (const Place& place : inputs) {
    LayerInputConfig& input = *layer.add_inputs();
    input.set_input_layer_name(place.layer);
    if (!place.argument.empty()) input.set_input_layer_argument(place.argument);
  }
  return layer;
}

Place copied(Draft& draft, const Place& x) {
  return reshapedInLayer(draft, x, x.dims.empty() ? Lengths{1} : x.dims);
}

Place inLayer(Draft& draft, const Place& x) { return x.stored ? copied(draft, x) : x; }

bool isInRows(const Draft& draft, const Place& x, int axis) {
  return !x.stored && !x.holdsIds && draft.shapeOf(x).size == productFrom(axis, x.dims);
}

Place inRows(Draft& draft, const Place& x, int axis) {
  if (isInRows(draft, x, axis)) return x;
  const int64_t width = productFrom(axis, x.dims);
  require(width > 0, "it reads rows from axis {} on of {}; expected fixed lengths above 0", axis,
          textOfLengths(x.dims));
  return reshapedInLayer(draft, x, {kFreeLength, width});
}

bool isInImages(const Draft& draft, const Place& x) {
  if (!isInRows(draft, x, 1)) return false;
  const ValueShape& shape = draft.shapeOf(x);
  return shape.channels == x.dims[1] && shape.width == x.dims.back() &&
         shape.height == (x.rank() == 3 ? 1 : x.dims.rbegin()[1]);
}

Place inImages(Draft& draft, const Place& x) {
  if (isInImages(draft, x)) return x;
  Lengths dims = rowsFrom(1, x.dims);
  if (x.rank() == 3) dims.insert(dims.begin() + 2, 1);
  return reshapedInLayer(draft, x, dims);
}

LayerConfig* openLayerOf(Draft& draft, const Place& x) {
  if (!x.isUnshared || x.stored || !x.argument.empty()) return nullptr;
  LayerConfig& layer = draft.layerOf(x);
  return layerTypes().get(layer.type()).hasActivation && !layer.has_drop_rate() ? &layer : nullptr;
}

Place apply(Draft& draft, const std::string& function, Places operands) {
  std::vector<Lengths> shapes;
  shapes.reserve(operands.size());
  for (const Place& operand : operands) shapes.push_back(operand.dims);
  const Lengths output = broadcastLengths(shapes);
  readInRows(draft, operands, output);

  // The layer takes numbers either after its inputs or before them.
  auto begin = operands.begin();
  auto end = operands.end();
  while (end - begin > 1 && numberIn(end[-1])) --end;
  while (end == operands.end() && end - begin > 1 && numberIn(*begin)) ++begin;
  LayerConfig layer = tensorLayer(draft, "elementwise", Places(begin, end), function);
  if (begin != operands.begin()) layer.set_reversed(true);
  operands.erase(begin, end);
  for (const Place& number : operands) {
    layer.mutable_tensor()->add_values(numberIn(number).value_or(0));
  }
  return draft.add(std::move(layer), output);
}

Place asIds(Draft& draft, const Place& x) { return x.holdsIds ? x : apply(draft, "to_ids", {x}); }

Place asFloats(Draft& draft, const Place& x) {
  return x.holdsIds ? apply(draft, "to_float", {x}) : x;
}

Place expanded(Draft& draft, const Place& x, const Lengths& dims, const Place& like) {
  if (!like && std::ranges::count(dims, kFreeLength) == 0 && productOf(x.dims) == productOf(dims)) {
    return x.as(dims);
  }
  LayerConfig layer = tensorLayer(draft, "expand", like ? Places{x, like} : Places{x});
  layer.mutable_tensor()->mutable_dims()->Add(dims.begin(), dims.end());
  return draft.add(std::move(layer), dims);
}

Place sliced(Draft& draft, const Place& x, const std::vector<AxisSlice>& slices) {
  if (slices.empty()) return x;
  LayerConfig layer = tensorLayer(draft, "slice", {x});
  TensorConfig& config = *layer.mutable_tensor();
  const bool hasSteps = std::ranges::count(slices, 1, &AxisSlice::step) < std::ssize(slices);
  for (const AxisSlice& slice : slices) {
    config.add_axes(slice.axis);
    config.add_starts(slice.start);
    config.add_ends(slice.end);
    if (hasSteps) config.add_steps(slice.step);
  }
  return draft.add(std::move(layer), slicedLengths(x.dims, slices));
}

Place padded(Draft& draft, const Place& x, const Lengths& befores, const Lengths& afters,
             const std::string& mode, double value) {
  std::vector<AxisSlice> crops;
  TensorConfig config;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = befores[axis];
    const int64_t after = afters[axis];
    if (before < 0 || after < 0) {
      const int64_t length = x.dims[axis] == kFreeLength ? INT64_MAX : x.dims[axis];
      crops.push_back({axis, std::max<int64_t>(0, -before), after < 0 ? after : length, 1});
    }
    if (before <= 0 && after <= 0) continue;
    config.add_axes(axis);
    config.add_starts(std::max<int64_t>(0, before));
    config.add_ends(std::max<int64_t>(0, after));
  }
  Place cropped = sliced(draft, x, crops);
  if (config.axes().empty()) return cropped;

  Lengths dims = cropped.dims;
  for (int i = 0; i < config.axes_size(); ++i) {
    int64_t& length = dims[config.axes(i)];
    if (length != kFreeLength) length += config.starts(i) + config.ends(i);
  }
  if (mode != "constant") config.set_function(mode);
  if (mode == "constant" && value != 0) config.add_values(value);
  LayerConfig layer = tensorLayer(draft, "pad", {asFloats(draft, cropped)});
  *layer.mutable_tensor() = config;
  Place result = draft.add(std::move(layer), dims);
  return x.holdsIds ? asIds(draft, result) : result;
}

Place gathered(Draft& draft, const Place& x, const Place& ids, int axis) {
  LayerConfig layer = tensorLayer(draft, "gather", {x, ids});
  layer.mutable_tensor()->add_axes(axis);
  return draft.add(std::move(layer), gatheredLengths(x.dims, ids.dims, axis));
}

Place gatheredElements(Draft& draft, const Place& x, const Place& ids, int axis) {
  LayerConfig layer = tensorLayer(draft, "gather_elements", {x, ids});
  layer.mutable_tensor()->add_axes(axis);
  return draft.add(std::move(layer), ids.dims);
}

Place reduced(Draft& draft, const std::string& function, const Place& x, const Lengths& axes) {
  const std::vector<int> chosen(axes.begin(), axes.end());
  LayerConfig layer = tensorLayer(draft, "reduce", {x}, function);
  layer.mutable_tensor()->mutable_axes()->Add(chosen.begin(), chosen.end());
  layer.mutable_tensor()->set_keep_dims(true);
  return draft.add(std::move(layer), reducedLengths(x.dims, chosen, true));
}

Place forChannels(const Place& values, const Place& images) {
  Lengths dims(images.rank() - 1, 1);
  dims.front() = productOf(values.dims);
  return values.as(dims);
}

}  // namespace paddle::convert
