// Products, norms and dropout. Where a weight is computed, or shared in another shape, layers on
// tensors stand in for the ordinary one.

#include <cmath>
#include <limits>

#include "convert/lower/pieces.h"

namespace paddle::convert {
namespace {

/// The engine's norms need an epsilon above 0.
void setEpsilon(LayerConfig& layer, const Node& node) {
  const double epsilon = node.attributes.number("epsilon");
  if (static_cast<float>(epsilon) == static_cast<float>(layer.epsilon())) return;
  layer.set_epsilon(std::max<double>(epsilon, std::numeric_limits<float>::min()));
}

Place affine(Draft& draft, Place x, const Place& scale, const Place& shift) {
  if (scale) x = apply(draft, "multiply", {x, scale});
  return shift ? apply(draft, "add", {x, shift}) : x;
}

/// The parameter that holds a value for each of `count`, if one does.
std::string parameterOfAll(Draft& draft, const Place& values, int64_t count,
                           const Lengths& dims = {}) {
  return values && productOf(values.dims) == count ? draft.parameterOf(values, dims) : "";
}

Place lowerProduct(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const Place weight = draft[node.inputs[1]];
  const Place bias = draft[inputOf(node, 2)];
  const Lengths& dims = node.outputs[0]->dims;
  const std::string matrix = weight.rank() == 2 ? draft.parameterOf(weight, weight.dims) : "";
  if (matrix.empty()) {
    return affine(draft, draft.add(tensorLayer(draft, "matmul", {x, weight}), dims), {}, bias);
  }
  LayerConfig layer = ordinaryLayer("fc", {inRows(draft, x, x.rank() - 1)});
  layer.set_size(weight.dims[1]);
  layer.mutable_inputs(0)->set_input_parameter_name(matrix);
  const std::string biasName = parameterOfAll(draft, bias, weight.dims[1]);
  if (!biasName.empty()) layer.set_bias_parameter_name(biasName);
  return affine(draft, draft.add(std::move(layer), dims), {}, biasName.empty() ? bias : Place());
}

/// Adds a norm whose scale and shift have `count` values each.
Place addNorm(Draft& draft, LayerConfig layer, const Place& x, int64_t count, const Place& scale,
              const Place& shift) {
  const std::string scaleName = parameterOfAll(draft, scale, count, {1, count});
  const bool isScaledAfter = scale && scaleName.empty();
  const std::string shiftName = isScaledAfter ? "" : parameterOfAll(draft, shift, count);
  layer.mutable_inputs(0)->set_input_parameter_name(
      scaleName.empty() ? draft.parameterOf(filledWith(1, count)) : scaleName);
  if (!shiftName.empty()) layer.set_bias_parameter_name(shiftName);
  return affine(draft, draft.add(std::move(layer), x.dims), isScaledAfter ? scale : Place(),
                shiftName.empty() ? shift : Place());
}

Place lowerBatchNorm(Draft& draft, const Node& node) {
  const Place given = draft[node.inputs[0]];
  const auto operand = [&](int index) {
    const Place values = draft[node.inputs[index]];
    return values ? forChannels(values, given) : values;
  };
  const bool testsOnBatch = node.attributes.flag("tests_on_batch");
  const int64_t channels = given.dims[1];
  const auto statistic = [&](int index) {
    return draft.statisticOf(testsOnBatch && !operand(index).stored ? filledWith(0, channels)
                                                                    : operand(index));
  };
  const std::string mean = statistic(3);
  const std::string variance = statistic(4);
  if (mean.empty() || variance.empty()) {
    const Place epsilon = numberLike(given, node.attributes.number("epsilon"));
    const Place deviation = apply(draft, "sqrt", {apply(draft, "add", {operand(4), epsilon})});
    const Place centred = apply(draft, "subtract", {given, operand(3)});
    return affine(draft, apply(draft, "divide", {centred, deviation}), operand(1), operand(2));
  }
  const Place x = inRows(draft, given, 1);
  const bool isFrozen = node.attributes.flag("frozen");
  LayerConfig layer = ordinaryLayer(isFrozen ? "frozen_batch_norm" : "batch_norm", {x, x, x});
  layer.mutable_inputs(1)->set_input_parameter_name(mean);
  layer.mutable_inputs(2)->set_input_parameter_name(variance);
  const ValueShape& shape = draft.shapeOf(x);
  if (channels != (shape.channels > 0 ? shape.channels : shape.size)) {
    layer.mutable_inputs(0)->mutable_image_conf()->set_channels(channels);
  }
  setEpsilon(layer, node);
  const double kept = node.attributes.number("momentum", layer.moving_average_fraction());
  if (static_cast<float>(kept) != static_cast<float>(layer.moving_average_fraction())) {
    layer.set_moving_average_fraction(kept);
  }
  if (testsOnBatch) layer.set_use_global_stats(false);
  return addNorm(draft, std::move(layer), x, channels, operand(1), operand(2));
}

Place lowerLayerNorm(Draft& draft, const Node& node) {
  const auto axis = static_cast<int>(node.attributes.integer("axis"));
  const Place x = inRows(draft, draft[node.inputs[0]], axis);
  LayerConfig layer = ordinaryLayer("layer_norm", {x});
  setEpsilon(layer, node);
  return addNorm(draft, std::move(layer), x, draft.shapeOf(x).size, draft[inputOf(node, 1)],
                 draft[inputOf(node, 2)]);
}

/// The engine's layer has k = 1: (k + a S)^-beta is k^-beta (1 + a S / k)^-beta.
Place lowerLrn(Draft& draft, const Node& node) {
  const Place given = draft[node.inputs[0]];
  const int64_t size = node.attributes.integer("size");
  const double beta = node.attributes.number("beta");
  const double k = node.attributes.number("k");
  require(k > 0, "k is {}; expected more than 0", k);
  const Lengths& dims = given.dims;
  const Lengths planes = {dims[0], dims[1], productOf(std::span(dims).subspan(2))};
  LayerConfig layer =
      ordinaryLayer("norm", {inImages(draft, given.rank() == 4 ? given : given.as(planes))});
  NormConfig& conf = *layer.mutable_inputs(0)->mutable_norm_conf();
  conf.set_size(size);
  conf.set_scale(node.attributes.number("alpha") / static_cast<double>(size) / k);
  conf.set_pow(beta);
  const Place y = draft.add(std::move(layer), dims);
  return affine(draft, y, k == 1 ? Place() : numberLike(y, std::pow(k, -beta)), {});
}

/// The engine's dropout scales in tests, not in training. One factor turns that round.
Place lowerDropout(Draft& draft, const Node& node) {
  constexpr float kHighestRate = 1 - 0x1p-20F;
  Place x = draft[node.inputs[0]];
  const double rate = std::min<double>(node.attributes.number("rate"), kHighestRate);
  if (rate <= 0 || x.holdsIds) return x;
  if (openLayerOf(draft, x) == nullptr) {
    LayerConfig layer = ordinaryLayer("addto", {inLayer(draft, x)});
    layer.set_name("mask");
    x = draft.add(std::move(layer), x.dims);
  }
  draft.layerOf(x).set_drop_rate(rate);
  return apply(draft, "multiply", {x, numberLike(x, 1 / (1 - static_cast<float>(rate)))});
}

const bool kLayersRegistered =
    registerOperator("linear", lowerProduct) && registerOperator("matmul", lowerProduct) &&
    registerOperator("batch_norm", lowerBatchNorm) &&
    registerOperator("layer_norm", lowerLayerNorm) && registerOperator("lrn", lowerLrn) &&
    registerOperator("dropout", lowerDropout);

}  // namespace
}  // namespace paddle::convert
