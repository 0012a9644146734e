// Convolutions, pools, resizing and normalisation.

#include <algorithm>
#include <cmath>
#include <limits>

#include "convert/torchscript/call.h"

namespace paddle::convert::script {
namespace {

/// An operator on argument 0, which may lack the axis of the batch.
Term onImage(Call& c, int axes, const std::string& op, const Terms& others,
             Attributes attributes = {}) {
  const Term x = c.term(0);
  require(x.rank() == axes + 1 || x.rank() == axes + 2, "the input has {} axes; expected {} or {}",
          x.rank(), axes + 1, axes + 2);
  if (x.rank() == axes + 2) return x.apply(op, others, std::move(attributes));
  return x.unsqueezed(0).apply(op, others, std::move(attributes)).squeezed(0);
}

Lengths padsAt(Call& c, int place, int axes) {
  const Lengths before = c.perAxis(place, axes, 0);
  Lengths pads = before;
  pads.insert(pads.end(), before.begin(), before.end());
  return pads;
}

/// The places of the arguments that the forms of a convolution order differently.
struct ConvolutionForm {
  int dilation, groups;
  std::optional<int> outputPadding;  ///< if it is transposed
};

Term convolution(Call& c, const ConvolutionForm& form) {
  const Term weight = c.weight(1);
  const int axes = std::max(weight.rank() - 2, 1);
  Attributes attributes = {{"strides", c.perAxis(3, axes, 1)},
                           {"dilations", c.perAxis(form.dilation, axes, 1)},
                           {"groups", c.integer(form.groups, 1)}};
  if (!is<std::string_view>(c[4])) {
    attributes.set("pads", padsAt(c, 4, axes));
  } else if (c.text(4) == "same") {
    attributes.set("same", "upper");
  }
  if (form.outputPadding) attributes.set("output_padding", c.perAxis(*form.outputPadding, axes, 0));
  return onImage(c, axes, form.outputPadding ? "conv_transpose" : "conv",
                 {weight, c.optionalWeight(2)}, attributes);
}

Term tracedConvolution(Call& c) {
  c.ignoreFrom(7);  // after the groups come hints for cuDNN
  return convolution(c, {5, 8, c.flag(6) ? std::optional(7) : std::nullopt});
}

Attributes windowsOf(Call& c, int axes) {
  return {{"kernel", c.perAxis(1, axes)},
          {"strides", c.perAxis(c.integers(2).empty() ? 1 : 2, axes)},
          {"pads", padsAt(c, 3, axes)}};
}

Term maxPool(Call& c, int axes) {
  Attributes attributes = windowsOf(c, axes);
  attributes.set("dilations", c.perAxis(4, axes, 1));
  attributes.set("ceil", c.integer(5, 0));
  return onImage(c, axes, "max_pool", {}, attributes);
}

Term averagePool(Call& c, int axes) {
  Attributes attributes = windowsOf(c, axes);
  attributes.set("ceil", c.integer(4, 0));
  attributes.set("counts_pads", int64_t{c.flag(5, true) || c.has(6)});
  Term means = onImage(c, axes, "average_pool", {}, attributes);
  if (!c.has(6)) return means;
  const Lengths kernel = c.perAxis(1, axes);
  const double factor = static_cast<double>(productOf(kernel)) / c.number(6);
  if (!c.flag(4)) return means * factor;

  // Zeros fill up the last windows, so that every mean is over a whole kernel.
  const Lengths strides = attributes.integers("strides");
  Lengths pads = attributes.integers("pads");
  for (int i = 0; i < axes; ++i) {
    const int64_t length = c.term(0).knownLength(i - axes);
    refuseUnless(length != kFreeLength, "with ceil_mode and divisor_override on a free length");
    const int64_t reach = (means.knownLength(i - axes) - 1) * strides[i] + kernel[i];
    pads[axes + i] = std::max<int64_t>(0, reach - pads[i] - length);
  }
  attributes.set("pads", pads);
  attributes.set("ceil", int64_t{0});
  return onImage(c, axes, "average_pool", {}, attributes) * factor;
}

Term adaptivePool(Call& c, int axes, const char* op) {
  Terms lengths = c.terms(1);
  if (lengths.size() == 1) lengths.resize(axes, Term(lengths.front()));
  return onImage(c, axes, op, lengths);
}

Object withoutPlaces(Call& c, const Term& maxima) {
  return c.memory.heap.tuple({c.tensor(maxima), Broken{"the indices that a max pool returns"}});
}

/// For a small result, PyTorch's 2-D `nearest` ignores the scale of an axis that keeps or doubles
/// its length.
void snapScales(const Term& x, const Terms& lengths, std::vector<double>& scales) {
  constexpr int64_t kMostHeightAndWidth = 128;
  if (lengths.size() != 2 || scales.size() != 2) return;
  const Lengths after = {knownInteger(lengths[0].value()).value_or(0),
                         knownInteger(lengths[1].value()).value_or(0)};
  if (std::ranges::min(after) <= 0 || after[0] > kMostHeightAndWidth - after[1]) return;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t before = x.knownLength(axis + 2);
    if (after[axis] == before) scales[axis] = 1;
    if (after[axis] == 2 * before) scales[axis] = 2;
  }
}

/// The arguments are x, the lengths, for all but `nearest` whether corners align, and the scales: a
/// list, or one number for each axis.
Term resize(Call& c, int axes, const std::string& mode, bool isExact = false) {
  const Term x = c.term(0);
  const bool isNearest = mode == "nearest", alignsCorners = !isNearest && c.flag(2);
  const int firstScale = isNearest ? 2 : 3;
  Objects given = is<List>(c[firstScale]) ? c.items(firstScale) : Objects();
  while (std::ssize(given) < axes) given.push_back(c[firstScale + static_cast<int>(given.size())]);
  Terms lengths = c.has(1) ? c.terms(1) : Terms();
  std::vector<double> scales;
  bool areRatios = true;
  for (int axis = 0; axis < axes && !is<None>(given[axis]); ++axis) {
    const int64_t before = integerOf(c.memory, c.memory.number(x.length(axis + 2)));
    double scale = numberOf(c.memory, given[axis]);
    if (!c.has(1))
      lengths.push_back(c.memory.term(applyOperator(c.memory, "floor", {{before * scale}})));
    const std::optional<int64_t> after =
        axis < std::ssize(lengths) ? knownInteger(lengths[axis].value()) : std::nullopt;
    if (after == before && mode == "linear") scale = 1;  // PyTorch copies such an axis
    areRatios = areRatios && after == before * scale;
    scales.push_back(scale);
  }
  if (isNearest && !isExact) snapScales(x, lengths, scales);
  Attributes attributes = {{"mode", mode},
                           {"coordinates", alignsCorners ? "align_corners" : "half_pixel"}};
  if (isNearest) attributes.set("rounding", isExact ? "round_prefer_ceil" : "floor");
  if (isNearest && !isExact) attributes.set("coordinates", "asymmetric");
  if (!areRatios && !alignsCorners) attributes.set("scales", scales);
  return x.apply("resize", lengths, attributes);
}

/// Scales and shifts each channel, by the arguments from `place` on.
Term affine(Call& c, Term x, int place) {
  if (c.has(place)) x = x * c.weight(place).withRank(x.rank() - 1);
  return c.has(place + 1) ? x + c.weight(place + 1).withRank(x.rank() - 1) : x;
}

Term normalisedFrom(const Term& x, int64_t axis, double epsilon, const Term& scale = {},
                    const Term& shift = {}) {
  return x.apply("layer_norm", {scale, shift}, {{"axis", axis}, {"epsilon", epsilon}});
}

/// Instance norm has the same arguments.
Term batchNorm(Call& c, bool isForEachSample) {
  const Term x = c.term(0);
  const bool usesOwnMoments = c.flag(5);
  const double epsilon = c.number(7);
  c.ignoreFrom(3);
  if (!usesOwnMoments) {
    return x.apply("batch_norm",
                   {c.optionalWeight(1), c.optionalWeight(2), c.weight(3), c.weight(4)},
                   {{"epsilon", epsilon}, {"momentum", 1 - c.number(6)}});
  }
  if (isForEachSample) return affine(c, normalisedFrom(x, 2, epsilon), 1);
  Lengths axes = axesBetween(0, x.rank());
  std::erase(axes, 1);
  const Term centred = x - x.reduced("mean", axes, true);
  return affine(
      c, centred / (centred.apply("square").reduced("mean", axes, true) + epsilon).apply("sqrt"),
      1);
}

Term groupNorm(Call& c) {
  const Term x = c.term(0), groups = x.flattened(1, -1).unflattened(1, {c.term(1), -1});
  c.ignoreFrom(5);
  return affine(c, normalisedFrom(groups, 2, c.number(4, 1e-5)).reshaped(x.lengths()), 2);
}

Term layerNorm(Call& c) {
  c.ignoreFrom(5);
  return normalisedFrom(c.term(0), -std::ssize(c.items(1)), c.number(4, 1e-5), c.optionalWeight(2),
                        c.optionalWeight(3));
}

Term rmsNorm(Call& c) {
  const Term x = c.term(0), power = x.apply("square").reduced(
                                "mean", axesBetween(-std::ssize(c.items(1)), 0), true);
  const Term normalised =
      x / (power + c.number(3, std::numeric_limits<float>::epsilon())).apply("sqrt");
  return c.has(2) ? normalised * c.weight(2) : normalised;
}

}  // namespace

void addImageOperators(Operators& table) {
  Mappers& m = table.others;
  const Mapper plainConvolution = [](Call& c) { return convolution(c, {5, 6}); };
  for (int axes = 1; axes <= 3; ++axes) {
    const auto named = [&](const char* stem, const char* suffix = "") -> Mapper& {
      return m[fmt::format("{}{}d{}", stem, axes, suffix)];
    };
    named("conv") = plainConvolution;
    named("conv_transpose") = [](Call& c) { return convolution(c, {7, 6, 5}); };
    named("max_pool") = [=](Call& c) { return maxPool(c, axes); };
    named("max_pool", "_with_indices") = [=](Call& c) {
      return withoutPlaces(c, maxPool(c, axes));
    };
    named("avg_pool") = [=](Call& c) { return averagePool(c, axes); };
    named("adaptive_avg_pool") = [=](Call& c) {
      return adaptivePool(c, axes, "adaptive_average_pool");
    };
    named("adaptive_max_pool") = [=](Call& c) {
      return withoutPlaces(c, adaptivePool(c, axes, "adaptive_max_pool"));
    };
    named("upsample_nearest") = [=](Call& c) { return resize(c, axes, "nearest"); };
    named("_upsample_nearest_exact") = [=](Call& c) { return resize(c, axes, "nearest", true); };
    named(std::array{"upsample_linear", "upsample_bilinear", "upsample_trilinear"}[axes - 1]) =
        [=](Call& c) { return resize(c, axes, "linear"); };
  }
  m["upsample_bicubic2d"] = [](Call& c) { return resize(c, 2, "cubic"); };
  m["_convolution"] = m["convolution"] = tracedConvolution;
  m["_convolution_mode"] = plainConvolution;
  m["batch_norm"] = [](Call& c) { return batchNorm(c, false); };
  m["instance_norm"] = [](Call& c) { return batchNorm(c, true); };
  m["group_norm"] = groupNorm;
  m["layer_norm"] = layerNorm;
  m["rms_norm"] = rmsNorm;
}

}  // namespace paddle::convert::script
