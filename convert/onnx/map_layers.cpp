// Convolutions, pools and norms.

#include <algorithm>

#include "convert/onnx/idioms.h"

namespace paddle::convert::onnx_reader {
namespace {

int spatialAxesOf(const Value& x) {
  require(x->rank() >= 3 && x->rank() <= 5, "the input is {}; expected 3 to 5 axes",
          textOfLengths(x->dims));
  return x->rank() - 2;
}

Lengths listOf(Operation& op, const std::string& name, int64_t count, int64_t fallback) {
  Lengths values = op.integers(name, Lengths(count, fallback));
  const auto isSane = [](int64_t value) { return value >= 0 && value <= INT32_MAX; };
  require(std::ssize(values) == count && std::ranges::all_of(values, isSane),
          "{} is {}; expected {} numbers from 0 to {}", name, textOfLengths(values), count,
          INT32_MAX);
  return values;
}

struct Window {
  Window(Operation& op, int axes)
      : strides(listOf(op, "strides", axes, 1)),
        dilations(listOf(op, "dilations", axes, 1)),
        pads(listOf(op, "pads", 2 * axes, 0)),
        rule(op.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    require(rule == "NOTSET" || pads == Lengths(pads.size(), 0), "it has both pads and auto_pad");
  }

  bool isSame() const { return rule.starts_with("SAME"); }

  Attributes attributes() const {
    Attributes result = {{"strides", strides}, {"dilations", dilations}};
    if (isSame()) {
      result.set("same", rule == "SAME_UPPER" ? "upper" : "lower");
    } else {
      result.set("pads", pads);
    }
    return result;
  }

  Lengths strides, dilations, pads;
  std::string rule;
};

Value filtersOf(Operation& op, const Value& x) {
  Value filters = op.input(1);
  require(filters->rank() == x->rank(), "the filters are {}, for an input of {}",
          textOfLengths(filters->dims), textOfLengths(x->dims));
  const Lengths kernel(filters->dims.begin() + 2, filters->dims.end());
  const Lengths declared = op.integers("kernel_shape", kernel);
  require(declared == kernel, "kernel_shape is {}, but the filters are {}", textOfLengths(declared),
          textOfLengths(filters->dims));
  return filters;
}

Value conv(Operation& op) {
  const Value x = op.input(0);
  Attributes attributes = Window(op, spatialAxesOf(x)).attributes();
  attributes.set("groups", op.integer("group", 1));
  return op.add("conv", {x, filtersOf(op, x), op.optionalInput(2)}, attributes);
}

Value convTranspose(Operation& op) {
  const Value x = op.input(0);
  const int axes = spatialAxesOf(x);
  const Value filters = filtersOf(op, x);
  Window window(op, axes);
  Lengths extra = listOf(op, "output_padding", axes, 0);
  if (op.has("output_shape") || window.isSame()) {
    const Lengths wanted = listOf(op, "output_shape", axes, 0);
    for (int i = 0; i < axes; ++i) {
      const int64_t reach = (fixedLength(filters, i + 2) - 1) * window.dilations[i] + 1;
      int64_t total = reach + extra[i] - window.strides[i];
      if (op.has("output_shape")) total += window.strides[i] * fixedLength(x, i + 2) - wanted[i];
      if (total < 0) extra[i] -= std::exchange(total, 0);
      window.pads[i] = window.rule == "SAME_UPPER" ? total / 2 : total - total / 2;
      window.pads[i + axes] = total - window.pads[i];
    }
    window.rule = "NOTSET";
  }
  Attributes attributes = window.attributes();
  attributes.set("groups", op.integer("group", 1));
  attributes.set("output_padding", extra);
  return op.add("conv_transpose", {x, filters, op.optionalInput(2)}, attributes);
}

Attributes poolAttributes(Operation& op) {
  const Window window(op, spatialAxesOf(op.input(0)));
  Attributes attributes = window.attributes();
  attributes.set("kernel", op.integers("kernel_shape"));
  attributes.set("ceil", flagOf(op.flag("ceil_mode") && !window.isSame()));
  return attributes;
}

Value maxPool(Operation& op) {
  op.ignore("storage_order");  // of the second output
  return op.add("max_pool", {op.input(0)}, poolAttributes(op));
}

Value averagePool(Operation& op) {
  Attributes attributes = poolAttributes(op);
  attributes.set("counts_pads", flagOf(op.flag("count_include_pad")));
  return op.add("average_pool", {op.input(0)}, attributes);
}

Mapper globalPool(const char* name) {
  return [name](Operation& op) {
    const Value x = op.input(0);
    return withLengths(op, name, x, op.builder.integers(Lengths(spatialAxesOf(x), 1)));
  };
}

Value batchNorm(Operation& op) {
  if (!op.flag("spatial", true)) op.refuse("spatial is 0, which is not supported");
  const auto statistic = [&](int index, const char* role) {
    if (!op.dataOf(index)) return op.input(index);
    return op.weightFrom(index, role, {.isTrained = false}, &Tensor::clone);
  };
  const bool isTraining = op.opset() >= 14 ? op.flag("training_mode") : op.outputCount() > 1;
  return op.add("batch_norm",
                {op.input(0), op.input(1), op.input(2), statistic(3, "running_mean"),
                 statistic(4, "running_var")},
                {{"epsilon", op.number("epsilon", 1e-5)},
                 {"momentum", op.number("momentum", 0.9)},
                 {"tests_on_batch", flagOf(isTraining)}});
}

Value normalised(Operation& op, const Value& x, int64_t axis, const Value& scale = nullptr,
                 const Value& shift = nullptr) {
  op.ignore("stash_type");  // all is computed in floats
  return op.add("layer_norm", {x, scale, shift},
                {{"axis", axis}, {"epsilon", op.number("epsilon", 1e-5)}});
}

Value affine(Operation& op, const Value& x, const Value& scale, const Value& shift) {
  Value y = op.add("multiply", {x, scale});
  return shift ? op.add("add", {y, shift}) : y;
}

/// With the scale and shift of inputs 1 and 2, which have a value for each place of axis 1.
Value affineByChannel(Operation& op, const Value& x) {
  const Lengths later = axesBetween(1, x->rank() - 1);
  return affine(op, x, unsqueezed(op, op.input(1), later), unsqueezed(op, op.input(2), later));
}

Value meanFrom(Operation& op, const Value& x, int64_t axis) {
  return op.add("mean", {x}, {{"axes", axesBetween(axis, x->rank())}, {"keep", flagOf(true)}});
}

Value rootMeanSquare(Operation& op, const Value& x, int64_t axis) {
  const Value epsilon = op.builder.number(op.number("epsilon", 1e-5));
  return op.add("sqrt", {op.add("add", {meanFrom(op, op.add("square", {x}), axis), epsilon})});
}

Values layerNorm(Operation& op) {
  const Value x = op.input(0);
  const Value scale = op.input(1);
  const Value shift = op.optionalInput(2);
  const int64_t axis = axisAmong(op.integer("axis", -1), x->rank());
  const auto isWhole = [&](const Value& weight) {
    return !weight || std::ranges::equal(weight->dims, std::span(x->dims).subspan(axis),
                                         [](int64_t a, int64_t b) { return a == b || b < 0; });
  };
  const Value y = isWhole(scale) && isWhole(shift)
                      ? normalised(op, x, axis, scale, shift)
                      : affine(op, normalised(op, x, axis), scale, shift);
  if (op.outputCount() == 1) return {y};
  const Value mean = meanFrom(op, x, axis);
  return {y, mean, op.add("reciprocal", {rootMeanSquare(op, op.add("subtract", {x, mean}), axis)})};
}

Value rmsNorm(Operation& op) {
  const Value x = op.input(0);
  op.ignore("stash_type");
  const Value size = rootMeanSquare(op, x, axisAmong(op.integer("axis", -1), x->rank()));
  return affine(op, op.add("divide", {x, size}), op.input(1), nullptr);
}

Value instanceNorm(Operation& op) { return affineByChannel(op, normalised(op, op.input(0), 2)); }

/// Before opset 21, the scale and shift have a value for each group.
Value groupNorm(Operation& op) {
  const Value x = op.input(0);
  const int64_t count = op.integer("num_groups");
  require(count > 0 && fixedLength(x, 1) % count == 0, "{} channels do not make {} groups",
          x->dims[1], count);
  const Values lengths = op.builder.lengths(x);
  const Value groups = normalised(
      op, reshaped(op, x, {lengths[0], op.builder.integer(count), op.builder.integer(-1)}), 2);
  if (op.opset() < 21) return reshaped(op, affineByChannel(op, groups), lengths);
  return affineByChannel(op, reshaped(op, groups, lengths));
}

Value lpNorm(Operation& op) {
  const Value x = op.input(0);
  const int64_t p = op.integer("p", 2);
  require(p == 1 || p == 2, "p is {}; expected 1 or 2", p);
  Value norm = op.add("sum", {op.add(p == 1 ? "abs" : "square", {x})},
                      {{"axes", Lengths{op.integer("axis", -1)}}, {"keep", flagOf(true)}});
  if (p == 2) norm = op.add("sqrt", {norm});
  constexpr double kTiny = 1e-37;  // zeros stay zeros
  return op.add("divide", {x, op.add("maximum", {norm, op.builder.number(kTiny)})});
}

Value localResponseNorm(Operation& op) {
  return op.add("lrn", {op.input(0)},
                {{"size", op.integer("size")},
                 {"alpha", op.number("alpha", 1e-4)},
                 {"beta", op.number("beta", 0.75)},
                 {"k", op.number("bias", 1)}});
}

const bool kLayersRegistered = addMappers({
    {"AveragePool", averagePool},
    {"BatchNormalization", batchNorm},
    {"Conv", conv},
    {"ConvTranspose", convTranspose},
    {"GlobalAveragePool", globalPool("adaptive_average_pool")},
    {"GlobalMaxPool", globalPool("adaptive_max_pool")},
    {"GroupNormalization", groupNorm},
    {"InstanceNormalization", instanceNorm},
    {"LRN", localResponseNorm},
    {"LayerNormalization", layerNorm},
    {"LpNormalization", lpNorm},
    {"MaxPool", maxPool},
    {"RMSNormalization", rmsNorm},
});

}  // namespace
}  // namespace paddle::convert::onnx_reader
