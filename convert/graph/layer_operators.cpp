#include <algorithm>
#include <cmath>

#include "convert/graph/operators.h"
#include "utils/error.h"

namespace paddle::convert {
namespace {

const Lengths& floatsOfRank(const Call& call, size_t input, size_t rank, std::string_view what) {
  const Lengths& dims = call.floats(input);
  require(dims.size() == rank, "the {} has {} axes; expected {}", what, dims.size(), rank);
  return dims;
}

const Lengths& imageOf(const Call& call) {
  const Lengths& dims = call.floats(0);
  require(dims.size() >= 3 && dims.size() <= 5, "the image has {} axes; expected 3 to 5",
          dims.size());
  require(std::count(dims.begin() + 1, dims.end(), 0) == 0, "the image is empty");
  return dims;
}

const Lengths& withChannels(const Call& call) {
  require(call.floats(0).size() >= 2, "it has no axis of channels; expected at least 2 axes");
  return call.dims(0);
}

void requireEpsilon(Call& call) {
  const double epsilon = call.number("epsilon", 1e-5);
  require(epsilon >= 0, "epsilon is {}; expected at least 0", epsilon);
}

/// The windows of a convolution or a pool.
struct Windows {
  Windows(Call& call, Lengths lengths)
      : kernel(std::move(lengths)),
        strides(call.integers("strides", kernel.size(), 1, 1)),
        dilations(call.integers("dilations", kernel.size(), 1, 1)),
        pads(2 * kernel.size()),
        same(call.given.text("same", "")) {
    require(same.empty() || same == "upper" || same == "lower",
            "'same' is '{}'; expected 'upper' or 'lower'", same);
    require(same.empty() || !call.given.has("pads"), "it has 'same' and 'pads'; expected one");
    require(std::ranges::count(kernel, 0) == 0, "the kernel is empty");
    if (same.empty()) pads = call.integers("pads", pads.size(), 0, 0);
  }

  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  int64_t padding(size_t axis) const { return pads[axis] + pads[axis + kernel.size()]; }

  void share(size_t axis, int64_t total) {
    total = std::max<int64_t>(total, 0);
    pads[axis] = same == "upper" ? total / 2 : total - total / 2;
    pads[axis + kernel.size()] = total - pads[axis];
  }

  /// The node keeps `same` only while its pads depend on a free length.
  void store(Call& call, bool knowsPads) const {
    if (same.empty() || knowsPads) return call.attributes.set("pads", pads);
    call.attributes.set("same", same);
  }

  /// Puts the number of windows in the place of each spatial length.
  void slideOver(Lengths& dims, bool roundsUp, Call& call) {
    bool knowsPads = true;
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      int64_t& length = dims[axis + 2];
      const int64_t stride = strides[axis];
      const bool isKnown = kernel[axis] > 0 && (length >= 0 || stride == 1);
      knowsPads = knowsPads && isKnown;
      if (isKnown && !same.empty()) share(axis, span(axis) - 1 - (length - 1) % stride);
      if (isKnown && stride == 1 && padding(axis) == span(axis) - 1) continue;
      length = isKnown && length >= 0 ? count(axis, length, roundsUp) : kFreeLength;
    }
    store(call, knowsPads);
  }

  int64_t count(size_t axis, int64_t length, bool roundsUp) const {
    const int64_t stride = strides[axis];
    const int64_t room = length + padding(axis) - span(axis) + (roundsUp ? stride - 1 : 0);
    require(room >= 0, "a window spans {} along axis {}; expected at most the padded length, {}",
            span(axis), axis + 2, length + padding(axis));
    const int64_t last = room / stride;
    const bool isLastEmpty = roundsUp && last * stride >= length + pads[axis];
    require(!isLastEmpty || !refusesEmpty,
            "the last window along axis {} starts at {}; expected one within the length, {}",
            axis + 2, last * stride, length);
    return isLastEmpty ? last : last + 1;
  }

  Lengths kernel, strides, dilations, pads;
  std::string same;
  bool refusesEmpty = false;
};

void linearRule(Call& call) {
  Lengths dims = call.floats(0);
  const Lengths& weight = floatsOfRank(call, 1, 2, "weight");
  require(!dims.empty(), "the input has no axes; expected at least one");
  agreed(dims.back(), weight[0], "the input's last length");
  call.optional(2, {weight[1]}, "bias");
  dims.back() = weight[1];
  call.gives(DType::Float32, dims);
}

int64_t groupsOf(Call& call, int64_t channels) {
  const int64_t groups = call.integer("groups", 1, 1);
  require(channels < 0 || (channels > 0 && channels % groups == 0),
          "{} channels do not make {} groups", channels, groups);
  return groups;
}

void convRule(Call& call) {
  Lengths dims = imageOf(call);
  const Lengths& weight = floatsOfRank(call, 1, dims.size(), "weight");
  const int64_t groups = groupsOf(call, weight[0]);
  agreed(dims[1], call.symbols.product(Lengths{weight[1], groups}), "the number of channels");
  dims[1] = weight[0];
  call.optional(2, {dims[1]}, "bias");
  Windows(call, {weight.begin() + 2, weight.end()}).slideOver(dims, false, call);
  call.gives(DType::Float32, dims);
}

void convTransposeRule(Call& call) {
  Lengths dims = imageOf(call);
  const Lengths& weight = floatsOfRank(call, 1, dims.size(), "weight");
  const int64_t groups = groupsOf(call, agreed(dims[1], weight[0], "the number of channels"));
  require(weight[1] != 0, "the weight is empty");
  dims[1] = call.symbols.product(Lengths{weight[1], groups});
  call.optional(2, {dims[1]}, "bias");
  Windows windows(call, {weight.begin() + 2, weight.end()});
  const Lengths extra = call.integers("output_padding", dims.size() - 2, 0, 0);
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    int64_t& length = dims[axis + 2];
    const int64_t stride = windows.strides[axis];
    if (windows.kernel[axis] < 0) {
      length = kFreeLength;
      continue;
    }
    const int64_t overhang = windows.span(axis) + extra[axis] - stride;
    if (!windows.same.empty()) windows.share(axis, overhang);
    const bool isFree = length < 0;
    length = isFree ? kFreeLength : length * stride + overhang - windows.padding(axis);
    require(isFree || length > 0, "the pads leave nothing of axis {}", axis + 2);
  }
  windows.store(call, std::ranges::min(windows.kernel) > 0);
  call.gives(DType::Float32, dims);
}

void poolRule(Call& call) {
  Lengths dims = imageOf(call);
  call.flag("counts_pads");
  Windows windows(call, call.integers("kernel", dims.size() - 2, 1));
  windows.refusesEmpty = call.flag("refuses_empty");
  windows.slideOver(dims, call.flag("ceil"), call);
  call.gives(DType::Float32, dims);
}

/// Those of an image that is given a length for each spatial axis, or else scaled.
Lengths resizedDims(const Call& call, const std::vector<double>& scales) {
  Lengths dims = imageOf(call);
  require(call.inputs.size() == dims.size() - 1, "it has {} lengths; expected {}",
          call.inputs.size() - 1, dims.size() - 2);
  for (size_t axis = 2; axis < dims.size(); ++axis) {
    int64_t& length = dims[axis];
    if (call.has(axis - 1) || scales.empty()) {
      length = call.length(axis - 1);
    } else {  // in float32, as the nodes that it stands for
      const float scaled = static_cast<float>(length) * static_cast<float>(scales[axis - 2]);
      length = length < 0 ? kFreeLength : static_cast<int64_t>(scaled);
    }
    require(length != 0, "axis {} gets the length 0", axis);
  }
  return dims;
}

void adaptivePoolRule(Call& call) { call.gives(DType::Float32, resizedDims(call, {})); }

void resizeRule(Call& call) {
  call.choice("mode", {"nearest", "linear", "cubic"});
  call.choice("coordinates", {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"});
  call.choice("rounding", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  call.number("cubic_coefficient", -0.75);
  const std::vector<double> scales = call.given.numbers("scales", std::vector<double>{});
  if (!scales.empty()) {
    constexpr double kLargest = 1 << 20;
    require(scales.size() == imageOf(call).size() - 2, "it has {} scales; expected {}",
            scales.size(), call.dims(0).size() - 2);
    for (const double scale : scales) {
      require(scale > 0 && scale <= kLargest, "a scale is {}; expected one above 0, up to {}",
              scale, kLargest);
    }
    call.attributes.set("scales", scales);
  }
  call.gives(DType::Float32, resizedDims(call, scales));
}

void batchNormRule(Call& call) {
  const Lengths& dims = withChannels(call);
  require(call.has(3) && call.has(4), "the mean or the variance is missing");
  size_t input = 1;
  for (const char* what : {"scale", "shift", "mean", "variance"}) {
    call.optional(input++, {dims[1]}, what);
  }
  requireEpsilon(call);
  const double momentum = call.number("momentum", 0.9);
  require(momentum >= 0 && momentum <= 1, "the momentum is {}; expected 0 to 1", momentum);
  call.flag("tests_on_batch");
  call.flag("frozen");
  call.gives(DType::Float32, dims);
}

void layerNormRule(Call& call) {
  const Lengths& dims = call.floats(0);
  const Lengths normalised(dims.begin() + call.axis(dims.size(), -1), dims.end());
  call.optional(1, normalised, "scale");
  call.optional(2, normalised, "shift");
  requireEpsilon(call);
  call.gives(DType::Float32, dims);
}

void lrnRule(Call& call) {
  call.integer("size", 1);
  call.number("alpha", 1e-4);
  call.number("beta", 0.75);
  call.number("k", 1);
  call.gives(DType::Float32, withChannels(call));
}

void dropoutRule(Call& call) {
  const double rate = call.number("rate", 0.5);
  require(rate >= 0 && rate <= 1, "the rate is {}; expected 0 to 1", rate);
  call.gives(DType::Float32, call.floats(0));
}

void recurrentRule(Call& call) {
  const std::string cell = call.choice("cell", {"tanh", "relu", "lstm", "gru", "gru_reset_first"});
  call.flag("reversed");
  const Lengths& x = floatsOfRank(call, 0, 3, "input");
  const int64_t width = floatsOfRank(call, 1, 2, "weight")[0];
  require(width != 0, "the weight is empty");
  int64_t gates = cell.starts_with("gru") ? 3 : 1;
  if (cell == "lstm") gates = 4;
  const int64_t allGates = call.symbols.product(Lengths{gates, width});
  agreed(x[2], allGates, "the input's last length");
  call.optional(1, {width, allGates}, "weight");
  call.optional(2, {allGates}, "bias");
  call.optional(3, {x[1], width}, "first h");
  require(cell == "lstm" || !call.has(4), "it is given a first c, which only an LSTM has");
  call.optional(4, {x[1], width}, "first c");
  call.optional(5, {x[1]}, "lengths", DType::Int64);
  call.gives(DType::Float32, {x[0], x[1], width});
  call.gives(DType::Float32, {x[1], width});
  if (cell == "lstm") call.gives(DType::Float32, {x[1], width});
}

}  // namespace

void addLayerOperators(Operators& table) {
  constexpr size_t kAny = Operator::kAny;
  table["linear"] = {2, 3, linearRule};
  table["conv"] = {2, 3, convRule};
  table["conv_transpose"] = {2, 3, convTransposeRule};
  table["max_pool"] = table["average_pool"] = {1, 1, poolRule};
  table["adaptive_max_pool"] = table["adaptive_average_pool"] = {2, kAny, adaptivePoolRule};
  table["resize"] = {2, kAny, resizeRule};
  table["batch_norm"] = {5, 5, batchNormRule};
  table["layer_norm"] = {1, 3, layerNormRule};
  table["lrn"] = {1, 1, lrnRule};
  table["dropout"] = {1, 1, dropoutRule};
  table["recurrent"] = {2, 6, recurrentRule};
}

}  // namespace paddle::convert
