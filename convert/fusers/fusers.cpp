// The fusers of activations, products and norms.

#include "convert/fusers/fusers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "convert/fusers/image_fusers.h"
#include "convert/graph/builder.h"

namespace paddle::convert {
namespace {

using namespace patterns;

std::optional<Node> activation(Match& match) {
  static const Pattern x = anything();
  static const auto kFormulas = [] {
    const double slope = std::sqrt(2 / std::numbers::pi), cubic = 0.044715;
    const Pattern curve = either(
        {slope * (x + product({cubic, x, x, x})), product({slope, x, product({cubic, x, x}) + 1})});
    const auto clipped = [](const Pattern& value, double high) {
      const Pattern positive = either({op("relu", {value}), op("maximum", {value, 0.0})});
      return either({op("clip", {value, 0.0, high}), op("minimum", {positive, high})});
    };
    return std::map<std::string, Pattern>{
        {"gelu", product({x, 0.5, op("erf", {x * (1 / std::numbers::sqrt2)}) + 1})},
        {"gelu_tanh", product({x, 0.5, op("tanh", {curve}) + 1})},
        {"silu", either({x * op("sigmoid", {x}), x / (op("exp", {op("negative", {x})}) + 1)})},
        {"mish", x * op("tanh", {op("softplus", {x})})},
        {"hard_swish",
         either({x * clipped(x * (1.0 / 6) + 0.5, 1), product({x, clipped(x + 3, 6), 1.0 / 6})})}};
  }();
  for (const auto& [name, formula] : kFormulas) {
    // A constant of one element can still add axes.
    if (match.fits(formula) && match[x]->dims == match.result()->dims)
      return Node{name, {match[x]}};
  }
  return {};
}

std::optional<Node> linear(Match& match) {
  static const Pattern x = anything(), weight = stored();
  static const Pattern kProduct = op("matmul", {x, weight});
  if (!match.fits(kProduct) || match[weight]->rank() != 2 || match[weight]->isConstant()) return {};
  return Node{"linear", {match[x], match[weight]}};
}

/// Some neighbouring axes of the result.
struct Axes {
  int64_t first, end;
};

Axes weightedAxesOf(const Node& layer) {
  const int rank = layer.outputs[0]->rank();
  if (layer.op == "linear") return {rank - 1, rank};
  return layer.op == "layer_norm" ? Axes{layer.attributes.integer("axis"), rank} : Axes{1, 2};
}

/// The operand with only these axes; null unless it has their lengths, and 1 for all others.
Value along(Match& match, const Value& operand, const Axes& axes) {
  const Lengths& whole = match.result()->dims;
  const Lengths wanted(whole.begin() + axes.first, whole.begin() + axes.end);
  Lengths found = operand->dims, spread(whole.size(), 1);
  std::ranges::copy(wanted, spread.begin() + axes.first);
  found.insert(found.begin(), whole.size() - found.size(), 1);
  if (found != spread || productOf(wanted) <= 0) return nullptr;
  return match.add("reshape", withLengths(operand, wanted));
}

/// The layer, with the operand as its input `place`.
std::optional<Node> takenInto(Match& match, const Pattern& layer, size_t place,
                              const Pattern& operand) {
  if (match[layer]->dims != match.result()->dims) return {};
  Node node = match.nodeOf(layer);
  node.inputs[place] = along(match, match[operand], weightedAxesOf(node));
  return node.inputs[place] ? std::optional(node) : std::nullopt;
}

std::optional<Node> bias(Match& match) {
  static const Pattern shift = stored();
  static const Pattern layer = [] {
    Patterns choices = {op("batch_norm", {anything(), either({absent(), anything()}), absent()}),
                        op("layer_norm", {anything(), either({absent(), anything()}), absent()})};
    for (const char* name : {"linear", "conv", "conv_transpose"}) {
      choices.push_back(op(name, {anything(), anything(), absent()}));
    }
    return either(choices);
  }();
  static const Pattern kShifted = layer + shift;
  return match.fits(kShifted) ? takenInto(match, layer, 2, shift) : std::nullopt;
}

/// With `bias`, this makes one node of Caffe's BatchNorm and Scale.
std::optional<Node> scaleOfNorm(Match& match) {
  static const Pattern scale = stored();
  static const Pattern norm = either({op("batch_norm", {anything(), absent(), absent()}),
                                      op("layer_norm", {anything(), absent(), absent()})});
  static const Pattern kScaled = norm * scale;
  return match.fits(kScaled) ? takenInto(match, norm, 1, scale) : std::nullopt;
}

/// The product of the factors, over sqrt(variance + epsilon).
Pattern overDeviation(Patterns factors, const Pattern& variance, const Pattern& epsilon) {
  const Pattern padded = either({variance + epsilon, variance});
  const Pattern deviation = either({op("sqrt", {padded}), op("power", {padded, 0.5})});
  const Pattern quotient = product(factors) / deviation;
  factors.push_back(
      either({op("reciprocal", {deviation}), 1.0 / deviation, op("power", {padded, -0.5})}));
  return either({quotient, product(factors)});
}

/// With the stored statistics, which it uses in training too.
std::optional<Node> batchNorm(Match& match) {
  static const Pattern x = anything(), epsilon = anyNumber();
  static const Pattern scale = stored(), shift = stored(), mean = stored(), variance = stored();
  static const Pattern gain = overDeviation({scale}, variance, epsilon);
  static const Pattern kNorm = either({overDeviation({x - mean, scale}, variance, epsilon),
                                       overDeviation({x - mean}, variance, epsilon),
                                       (x - mean) * gain, x * gain + (shift - mean * gain)});
  if (!match.fits(kNorm) || match[x]->rank() < 2 || match[x]->dims != match.result()->dims) {
    return {};
  }
  const double padding = knownNumber(match[epsilon]).value_or(0);
  if (padding < 0) return {};
  Node node{"batch_norm", {match[x]}, {{"epsilon", padding}, {"frozen", 1}}};
  for (const Pattern& operand : {scale, shift, mean, variance}) {
    node.inputs.push_back(match[operand] ? along(match, match[operand], {1, 2}) : nullptr);
    if (match[operand] && !node.inputs.back()) return {};
  }
  return node;
}

/// A reshape that puts back the axes of a mean, as PyTorch exports `var` with `keepdim`.
std::optional<Node> meanWithItsAxes(Match& match) {
  if (match.root().op != "reshape") return {};
  const Pattern x = anything(), mean = op("mean", {x}, {{"keep", 0}});
  Patterns inputs = {mean};
  while (inputs.size() < match.root().inputs.size()) {
    inputs.push_back(either({anyNumber(), op("length", {mean})}));
  }
  if (!match.fits(op("reshape", inputs)) || match[x]->rank() != match.result()->rank()) return {};
  Node node = match.nodeOf(mean);
  const Lengths axes = node.attributes.integers("axes");
  for (int64_t axis = 0, left = 0; axis < match[x]->rank(); ++axis) {
    const Pattern& length = inputs[axis + 1];
    const bool isReduced = std::ranges::count(axes, axis) > 0;
    const std::optional<int64_t> known = knownInteger(match[length]);
    const bool agrees = known
                            ? *known >= 0 && *known == (isReduced ? 1 : match[x]->dims[axis])
                            : !isReduced && match.nodeOf(length).attributes.integer("axis") == left;
    if (!agrees) return {};
    if (!isReduced) ++left;
  }
  node.attributes.set("keep", 1);
  return node;
}

std::optional<Node> layerNorm(Match& match) {
  static const Pattern x = anything(), scale = stored(), epsilon = anyNumber();
  static const Pattern mean = op("mean", {x}, {{"keep", 1}}), centred = x - mean;
  static const Pattern variance = op("mean", {centred * centred}, {{"keep", 1}});
  static const Pattern kNorm = either({overDeviation({centred, scale}, variance, epsilon),
                                       overDeviation({centred}, variance, epsilon)});
  if (!match.fits(kNorm) || match[x]->dims != match.result()->dims) return {};
  const Lengths axes = match.nodeOf(mean).attributes.integers("axes");  // they are sorted
  const int64_t first = match[x]->rank() - std::ssize(axes);
  const double padding = knownNumber(match[epsilon]).value_or(0);
  if (first == 0 || axes.front() != first || padding < 0 ||
      match.nodeOf(variance).attributes.integers("axes") != axes) {
    return {};
  }
  const Value factor =
      match[scale] ? along(match, match[scale], {first, match[x]->rank()}) : nullptr;
  if (match[scale] && !factor) return {};
  return Node{"layer_norm", {match[x], factor}, {{"axis", first}, {"epsilon", padding}}};
}

}  // namespace

Graph fuse(const Graph& graph) {
  static constexpr Fuser kFusers[] = {activation,   linear,          bias,           scaleOfNorm,
                                      batchNorm,    meanWithItsAxes, layerNorm,      globalPool,
                                      poolOfBins,   poolOfAPool,     resizeByScales, guardedResize,
                                      paddedWindows};
  return applyFusers(graph, kFusers);
}

}  // namespace paddle::convert
