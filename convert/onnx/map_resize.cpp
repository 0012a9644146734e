#include <algorithm>
#include <cmath>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

struct Method {
  /// The graph has an operator for it.
  bool isCommon() const {
    return !excludesOutside && !antialiases && !coordinates.starts_with("tf_") &&
           coordinates != "half_pixel_symmetric";
  }

  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  double cubicCoefficient = -0.75;
  bool excludesOutside = false;
  bool antialiases = false;
  double outsideValue = 0;
};

/// What becomes of one axis.
struct Stretch {
  Value length;      ///< null if the axis stays as it is
  double scale = 0;  ///< 0 for the ratio of the lengths
  double start = 0;  ///< of the part that `tf_crop_and_resize` takes
  double end = 1;
};
using Stretches = std::vector<Stretch>;

/// Where output `place` of `to` lies among `from` inputs.
double sourceOf(const Method& method, const Stretch& stretch, double place, double from,
                double to) {
  const double scale = stretch.scale;
  const double along = to > 1 ? place / (to - 1) : 0;
  const std::string& rule = method.coordinates;
  if (rule == "asymmetric") return place / scale;
  if (rule == "align_corners") return along * (from - 1);
  if (rule == "tf_half_pixel_for_nn") return (place + 0.5) / scale;
  if (rule == "tf_crop_and_resize") {
    return (stretch.start + (to > 1 ? along : 0.5) * (stretch.end - stretch.start)) * (from - 1);
  }
  if (rule == "pytorch_half_pixel" && to <= 1) return 0;
  const double offset = rule == "half_pixel_symmetric" ? (from - to / scale) / 2 : 0;
  return offset + (place + 0.5) / scale - 0.5;
}

double nearestTo(const Method& method, double source) {
  if (method.rounding == "floor") return std::floor(source);
  if (method.rounding == "ceil") return std::ceil(source);
  return method.rounding == "round_prefer_ceil" ? std::floor(source + 0.5)
                                                : std::ceil(source - 0.5);
}

double filterAt(const Method& method, double distance) {
  if (method.mode == "linear") return std::max(0.0, 1 - distance);
  const double a = method.cubicCoefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/// The share of each of `from` inputs in the output at `source`.
std::vector<double> sharesAt(const Method& method, double source, double scale, int64_t from) {
  std::vector<double> shares(from);
  const auto inside = [&](double place) {
    return static_cast<int64_t>(std::clamp(place, 0.0, static_cast<double>(from - 1)));
  };
  if (method.mode == "nearest") {
    shares[inside(nearestTo(method, source))] = 1;
    return shares;
  }
  const double width = method.antialiases ? std::max(1.0, 1 / scale) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(2 * width));
  double total = 0;
  for (int64_t offset = -reach; offset <= reach; ++offset) {
    const double place = std::floor(source) + static_cast<double>(offset);
    if (method.excludesOutside && (place < 0 || place >= static_cast<double>(from))) continue;
    const double share = filterAt(method, std::abs(place - source) / width);
    shares[inside(place)] += share;
    total += share;
  }
  for (double& share : shares) share /= total;
  return shares;
}

/// Any method on any one axis of fixed length, as the product with a matrix.
Value resizedByMatrix(Operation& op, const Value& x, int axis, const Method& method,
                      Stretch stretch) {
  constexpr int64_t kMostShares = 1 << 24;
  const int64_t from = fixedLength(x, axis);
  const int64_t to = knownInteger(stretch.length).value_or(kFreeLength);
  require(from > 0 && to > 0 && to <= kMostShares / from,
          "axis {} goes from {} to {}; this method needs fixed lengths with a product of 1 to {}",
          axis, from, to, kMostShares);
  op.countMadeValues(from * to);
  if (stretch.scale == 0) stretch.scale = static_cast<double>(to) / static_cast<double>(from);
  const Tensor matrix = Tensor::zeros(cpu(), {from, to});
  const Tensor fill = Tensor::zeros(cpu(), {to});
  for (int64_t place = 0; place < to; ++place) {
    const double source = sourceOf(method, stretch, static_cast<double>(place),
                                   static_cast<double>(from), static_cast<double>(to));
    if (method.coordinates == "tf_crop_and_resize" &&
        !(source >= 0 && source <= static_cast<double>(from - 1))) {
      fill.host<float>()[place] = static_cast<float>(method.outsideValue);
      continue;
    }
    const std::vector<double> shares = sharesAt(method, source, stretch.scale, from);
    const std::span<float> values = matrix.host<float>();
    for (int64_t i = 0; i < from; ++i) values[i * to + place] = static_cast<float>(shares[i]);
  }
  Value y = op.add("matmul", {moved(op, x, axis, -1), op.builder.constant(matrix)});
  if (method.outsideValue != 0) y = op.add("add", {y, op.builder.constant(fill)});
  return moved(op, y, -1, axis);
}

Value resized(Operation& op, Value x, const Method& method, const Stretches& stretches) {
  const bool isCommon = method.isCommon() && x->rank() >= 3 && x->rank() <= 5;
  for (int axis = 0; axis < (isCommon ? 2 : x->rank()); ++axis) {
    if (stretches[axis].length) x = resizedByMatrix(op, x, axis, method, stretches[axis]);
  }
  if (!isCommon) return x;
  Values lengths;
  std::vector<double> scales;
  for (int axis = 2; axis < x->rank(); ++axis) {
    const Stretch& stretch = stretches[axis];
    lengths.push_back(stretch.length ? stretch.length : op.builder.length(x, axis));
    scales.push_back(stretch.scale);
  }
  Attributes attributes = {{"mode", method.mode},
                           {"coordinates", method.coordinates},
                           {"rounding", method.rounding},
                           {"cubic_coefficient", method.cubicCoefficient}};
  if (std::ranges::max(scales) > 0) {
    std::ranges::replace(scales, 0.0, 1.0);
    attributes.set("scales", scales);
  }
  return withLengths(op, "resize", x, lengths, attributes);
}

/// The simple fraction that a float stands for. Its last digits decide some nearest pixels.
double intendedScale(double stored) {
  constexpr int kLargestDenominator = 100;
  for (int denominator = 1; denominator <= kLargestDenominator; ++denominator) {
    const double fraction = std::round(stored * denominator) / denominator;
    if (static_cast<float>(fraction) == static_cast<float>(stored)) return fraction;
  }
  return stored;
}

Stretches byScales(Operation& op, const Value& x, const Lengths& axes,
                   const std::vector<double>& scales) {
  require(scales.size() == axes.size(), "it has {} scales for {} axes", scales.size(), axes.size());
  Stretches stretches(x->rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0 && scales[i] < INT32_MAX, "a scale is {}; expected more than 0",
            scales[i]);
    if (scales[i] == 1) continue;
    Value length = op.builder.length(x, axes[i]);
    if (scales[i] == std::floor(scales[i])) {
      length = op.add("multiply", {length, op.builder.integer(static_cast<int64_t>(scales[i]))});
    } else {
      length = castTo(op, scaled(op, castTo(op, length, DType::Float32), scales[i]), DType::Int64);
    }
    stretches[axes[i]] = {length, intendedScale(scales[i])};
  }
  return stretches;
}

Stretches bySizes(Operation& op, const Value& x, const Lengths& axes, const Values& sizes) {
  require(sizes.size() == axes.size(), "it has {} sizes for {} axes", sizes.size(), axes.size());
  Stretches stretches(x->rank());
  const std::string policy =
      op.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") {
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t length = x->dims[axes[i]];
      if (knownInteger(sizes[i]) != length) stretches[axes[i]].length = sizes[i];
    }
    return stretches;
  }
  std::vector<double> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = knownInteger(sizes[i]).value_or(0);
    require(size > 0 && size <= INT32_MAX && fixedLength(x, axes[i]) > 0,
            "{} needs constant, positive sizes", policy);
    ratios.push_back(static_cast<double>(size) / static_cast<double>(x->dims[axes[i]]));
  }
  const double scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (const int64_t axis : axes) {
    const int64_t length = std::llround(scale * static_cast<double>(x->dims[axis]));
    stretches[axis] = {op.builder.integer(length), scale};
  }
  return stretches;
}

/// Also Resize of opset 10.
Value upsample(Operation& op) {
  const Value x = op.input(0);
  const std::vector<double> scales = op.opset() < 9 ? op.numbers("scales") : op.knownNumbers(1);
  Method method{op.choice("mode", {"nearest", "linear"})};
  if (std::ranges::any_of(scales, [](double scale) { return scale < 1; })) {
    require(method.mode == "linear", "before opset 11, shrinking by 'nearest' is not defined");
  }
  return resized(op, x, method, byScales(op, x, axesBetween(0, x->rank()), scales));
}

Method methodOf(Operation& op) {
  Method method{
      op.choice("mode", {"nearest", "linear", "cubic"}),
      op.choice("coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      op.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      op.number("cubic_coeff_a", -0.75)};
  method.antialiases = op.flag("antialias") && method.mode != "nearest";
  method.excludesOutside =
      op.flag("exclude_outside") && (method.mode == "cubic" || method.antialiases);
  method.outsideValue = op.number("extrapolation_value", 0);
  return method;
}

Value resize(Operation& op) {
  if (op.opset() < 11) return upsample(op);
  const Value x = op.input(0);
  const Method method = methodOf(op);
  Lengths axes = op.integers("axes", axesBetween(0, x->rank()));
  require(!axes.empty(), "it has no axes to resize");
  for (int64_t& axis : axes) axis = axisAmong(axis, x->rank());
  // Before opset 13, an empty tensor stands for an absent input.
  const auto isGiven = [&](int index) {
    return op.hasInput(index) && productOf(op.input(index)->dims) != 0;
  };
  const bool hasRegion = isGiven(1);
  const bool hasScales = isGiven(2);
  require(hasScales != isGiven(3), "expected either scales or sizes");
  if (hasScales) op.ignore("keep_aspect_ratio_policy");
  Stretches stretches =
      hasScales ? byScales(op, x, axes, op.knownNumbers(2)) : bySizes(op, x, axes, op.lengthsIn(3));

  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = hasRegion ? op.knownNumbers(1) : std::vector<double>();
    require(region.size() == 2 * axes.size(), "roi has {} values for {} axes", region.size(),
            axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      Stretch& stretch = stretches[axes[i]];
      stretch.start = region[i];
      stretch.end = region[i + axes.size()];
      const bool isCropped = stretch.start != 0 || stretch.end != 1;
      if (isCropped && !stretch.length) stretch.length = op.builder.length(x, axes[i]);
    }
  }

  // Sizes repeat a free batch or number of channels. A reshape holds the model to that.
  Values promised(x->rank());
  for (int axis = 0; !hasScales && x->rank() >= 3 && axis < 2; ++axis) {
    Value& length = stretches[axis].length;
    if (!length || (x->dims[axis] != kFreeLength && knownInteger(length))) continue;
    const bool isSame =
        length == op.builder.length(x, axis) || (axis == 0 && op.freedBatch(length));
    if (!isSame) promised[axis] = length;
    length = nullptr;
  }
  Value y = resized(op, x, method, stretches);
  if (promised == Values(x->rank())) return y;
  for (int axis = 0; axis < y->rank(); ++axis) {
    if (!promised[axis]) promised[axis] = op.builder.length(y, axis);
  }
  return reshaped(op, y, promised);
}

const bool kResizeRegistered = addMappers({{"Resize", resize}, {"Upsample", upsample}});

}  // namespace
}  // namespace paddle::convert::onnx_reader
