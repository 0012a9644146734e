// Convolutions and pools.

#include <algorithm>
#include <limits>

#include "convert/lower/pieces.h"
#include "math/kernels/window.h"

namespace paddle::convert {
namespace {

constexpr int kFirstSpatial = 2;

/// The windows along the depth, height and width. The axes that an image lacks have length 1. As in
/// the engine, the `input` of a transposed convolution is what it gives.
class Geometry {
 public:
  Geometry(const Node& node, const Lengths& kernel)
      : count_(node.inputs[0]->rank() - kFirstSpatial) {
    const Attributes& given = node.attributes;
    const bool isTransposed = node.op == "conv_transpose";
    const Lengths& large = (isTransposed ? node.outputs : node.inputs)[0]->dims;
    const Lengths& small = (isTransposed ? node.inputs : node.outputs)[0]->dims;
    const Lengths strides = given.integers("strides");
    const Lengths dilations = given.integers("dilations");
    const Lengths pads = given.integers("pads");
    for (int i = 0; i < count_; ++i) {
      Slide& slide = all()[i];
      const int axis = kFirstSpatial + i;
      slide = {large[axis], small[axis], kernel[i], strides[i], pads[i], dilations[i]};
      require(slide.input > 0 && slide.output > 0,
              "it has images of {} and {}; expected fixed lengths above 0", textOfLengths(large),
              textOfLengths(small));
      afters_.push_back(pads[count_ + i]);
    }
  }

  /// Those that the image has.
  std::span<Slide> all() { return std::span(slides_).last(count_); }
  int64_t padAfter(int axis) const { return afters_[axis]; }
  bool isVolume() const { return count_ == 3; }
  const Slide& z() const { return slides_[0]; }
  const Slide& y() const { return slides_[1]; }
  const Slide& x() const { return slides_[2]; }

  template <class Test>
  bool holdsForAll(const Test& test) const {
    return std::ranges::all_of(slides_, test);
  }

  /// A number for each axis of the images; 0 for the batch and the channels.
  template <class Function>
  Lengths forEachAxis(const Function& function) {
    Lengths numbers(kFirstSpatial, 0);
    for (const Slide& slide : all()) numbers.push_back(function(slide));
    return numbers;
  }

 private:
  int count_;
  std::array<Slide, 3> slides_;
  Lengths afters_;
};

/// How many windows the engine counts, with the same padding at both ends.
int64_t windowCount(const Slide& slide, bool roundsUp) {
  const int64_t room =
      slide.input + 2 * slide.padding - slide.span() + (roundsUp ? slide.stride - 1 : 0);
  return room < 0 ? 0 : room / slide.stride + 1;
}

bool fitsRoundedDown(const Slide& slide) { return windowCount(slide, false) == slide.output; }
bool fitsRoundedUp(const Slide& slide) { return windowCount(slide, true) == slide.output; }

/// Exactly what the windows cover, after which they need no padding.
Place coveredBy(Geometry& windows, Draft& draft, const Place& x, double value = 0) {
  Place result =
      padded(draft, x, windows.forEachAxis([](const Slide& s) { return s.padding; }),
             windows.forEachAxis([](const Slide& s) { return s.overhang(); }), "constant", value);
  for (Slide& slide : windows.all()) {
    slide.input += slide.padding + slide.overhang();
    slide.padding = 0;
  }
  return result;
}

// Convolutions.

/// Leaves out what the engine would fill in.
void describeWindows(const Geometry& windows, ConvConfig& conf) {
  const Slide &x = windows.x(), &y = windows.y(), &z = windows.z();
  conf.set_filter_size(x.window);
  if (x.stride != 1) conf.set_stride(x.stride);
  if (x.padding != 0) conf.set_padding(x.padding);
  if (x.dilation != 1) conf.set_dilation(x.dilation);
  if (y.window != x.window) conf.set_filter_size_y(y.window);
  if (y.stride != x.stride) conf.set_stride_y(y.stride);
  if (y.padding != x.padding) conf.set_padding_y(y.padding);
  if (y.dilation != x.dilation) conf.set_dilation_y(y.dilation);
  if (!windows.isVolume()) return;
  conf.set_filter_size_z(z.window);
  conf.set_stride_z(z.stride);
  conf.set_padding_z(z.padding);
}

/// What the two directions share.
class ConvolutionNode {
 public:
  ConvolutionNode(Draft& draft, const Node& node)
      : draft_(draft),
        node_(node),
        x_(draft[node.inputs[0]]),
        weight_(draft[node.inputs[1]]),
        bias_(draft[inputOf(node, 2)]),
        dims_(node.outputs[0]->dims),
        windows_(node, Lengths(weight_.dims.begin() + kFirstSpatial, weight_.dims.end())) {}

  Place forwards() {
    const bool isOrdinary = weight_.stored && windows_.z().dilation == 1;
    if (!isOrdinary ||
        !(windows_.holdsForAll(fitsRoundedDown) || windows_.holdsForAll(fitsRoundedUp))) {
      x_ = coveredBy(windows_, draft_, x_);
    }
    if (!isOrdinary) return withBias(onTensors(dims_));
    LayerConfig layer = ordinary(windows_.isVolume() ? "conv3d" : "exconv");
    if (!windows_.holdsForAll(fitsRoundedDown)) layer.mutable_conv()->set_caffe_mode(false);
    takeBias(layer);
    return withBias(draft_.add(std::move(layer), dims_));
  }

  Place backwards() {
    // The engine's 3-D layer keeps its weights in another order.
    const bool isOrdinary = weight_.stored && !windows_.isVolume();
    const auto surplus = [](const Slide& slide) { return slide.padding - slide.overhang(); };
    const auto fits = [&](const Slide& slide) {
      return surplus(slide) >= 0 && surplus(slide) < std::min(slide.stride, slide.input);
    };
    if (isOrdinary && windows_.holdsForAll(fits)) {
      LayerConfig layer = ordinary("exconvt");
      if (surplus(windows_.x()) + surplus(windows_.y()) > 0) {
        layer.mutable_conv()->set_img_size(windows_.x().input);
        layer.mutable_conv()->set_img_size_y(windows_.y().input);
      }
      takeBias(layer);
      return withBias(draft_.add(std::move(layer), dims_));
    }
    const Lengths befores = windows_.forEachAxis([](const Slide& s) { return -s.padding; });
    const Lengths afters = windows_.forEachAxis([](const Slide& s) { return -s.overhang(); });
    Lengths whole = dims_;
    for (int axis = kFirstSpatial; axis < x_.rank(); ++axis) {
      whole[axis] -= befores[axis] + afters[axis];
    }
    for (Slide& slide : windows_.all()) slide.padding = 0;
    Place y = isOrdinary ? draft_.add(ordinary("exconvt"), whole) : onTensors(whole);
    // Zeros are added first, since a crop may reach into them.
    const auto bounded = [](Lengths pads, int64_t least, int64_t most) {
      for (int64_t& pad : pads) pad = std::clamp(pad, least, most);
      return pads;
    };
    y = padded(draft_, y, Lengths(x_.rank()), bounded(afters, 0, INT64_MAX));
    return withBias(padded(draft_, y, befores, bounded(afters, INT64_MIN, 0)));
  }

 private:
  LayerConfig ordinary(const std::string& type) {
    LayerConfig layer = ordinaryLayer(type, {inImages(draft_, x_)});
    layer.mutable_inputs(0)->set_input_parameter_name(draft_.parameterOf(weight_));
    layer.set_num_filters(dims_[1]);
    describeWindows(windows_, *layer.mutable_conv());
    const int64_t groups = node_.attributes.integer("groups", 1);
    if (groups != 1) layer.mutable_conv()->set_groups(groups);
    return layer;
  }

  Place onTensors(const Lengths& dims) {
    LayerConfig layer = tensorLayer(draft_, "conv", {x_, weight_}, node_.op);
    layer.set_num_filters(dims[1]);
    for (const Slide& slide : windows_.all()) {
      layer.mutable_tensor()->add_steps(slide.stride);
      layer.mutable_tensor()->add_dims(slide.dilation);
    }
    return draft_.add(std::move(layer), dims);
  }

  void takeBias(LayerConfig& layer) {
    if (bias_.stored) layer.set_bias_parameter_name(draft_.parameterOf(std::exchange(bias_, {})));
  }

  Place withBias(const Place& y) {
    return bias_ ? apply(draft_, "add", {y, forChannels(bias_, y)}) : y;
  }

  Draft& draft_;
  const Node& node_;
  Place x_, weight_, bias_;
  Lengths dims_;
  Geometry windows_;
};

// Pools.

LayerConfig poolLayer(Draft& draft, const Place& x, bool isMax) {
  LayerConfig layer = ordinaryLayer(x.rank() == 5 ? "pool3d" : "pool", {inImages(draft, x)});
  layer.mutable_pool()->set_pool_type(isMax ? "max" : "avg");
  return layer;
}

void describeWindows(const Geometry& windows, PoolConfig& conf) {
  const Slide &x = windows.x(), &y = windows.y(), &z = windows.z();
  conf.set_size_x(x.window);
  conf.set_stride(x.stride);
  if (x.padding != 0) conf.set_padding(x.padding);
  if (y.window != x.window) conf.set_size_y(y.window);
  if (y.stride != x.stride) conf.set_stride_y(y.stride);
  if (y.padding != x.padding) conf.set_padding_y(y.padding);
  if (windows.isVolume()) {
    conf.set_size_z(z.window);
    conf.set_stride_z(z.stride);
    conf.set_padding_z(z.padding);
  }
  if (windows.holdsForAll(fitsRoundedUp)) return;
  if (windows.holdsForAll(fitsRoundedDown)) return conf.set_ceil_mode(false);
  conf.set_output_x(x.output);
  conf.set_output_y(y.output);
  if (windows.isVolume()) conf.set_output_z(z.output);
}

/// With uneven pads, the engine's pool gets more windows than are wanted, and a slice follows.
Place poolOfWindows(Draft& draft, const Place& x, Geometry windows, bool isMax, bool countsPads) {
  std::vector<AxisSlice> wanted;
  Lengths dims = x.dims;
  int axis = kFirstSpatial;
  for (Slide& slide : windows.all()) {
    if (!fitsRoundedDown(slide) && !fitsRoundedUp(slide)) {
      const int64_t first = std::max<int64_t>(0, slide.output - windowCount(slide, true));
      const int64_t skipped = first == 0 ? 0 : first + slide.window / slide.stride;
      wanted.push_back({axis, skipped, skipped + slide.output, 1});
      slide.padding += skipped * slide.stride;
      slide.output = windowCount(slide, true);
    }
    dims[axis++] = slide.output;
  }
  LayerConfig layer = poolLayer(draft, x, isMax);
  describeWindows(windows, *layer.mutable_pool());
  if (countsPads) layer.mutable_pool()->set_exclude_mode(false);
  return sliced(draft, draft.add(std::move(layer), dims), wanted);
}

/// The engine's pools have no dilation. Along each axis in turn, this joins a slice for each tap.
Place poolOfTaps(Draft& draft, Place x, Geometry windows, bool isMax) {
  x = coveredBy(windows, draft, x, isMax ? -std::numeric_limits<double>::infinity() : 0);
  int axis = kFirstSpatial;
  for (const Slide& slide : windows.all()) {
    const auto tap = [&](int64_t index) {
      const int64_t first = index * slide.dilation;
      return sliced(draft, x,
                    {{axis, first, first + (slide.output - 1) * slide.stride + 1, slide.stride}});
    };
    Place total = tap(0);
    for (int64_t i = 1; i < slide.window; ++i) {
      total = apply(draft, isMax ? "maximum" : "add", {total, tap(i)});
    }
    x = total;
    ++axis;
  }
  return x;
}

/// Turns each window's sum, or its mean over the whole window, into the mean over what counts.
Place averaged(Draft& draft, Place y, Geometry windows, bool isSum, bool countsPads) {
  for (int axis = 0; axis < std::ssize(windows.all()); ++axis) {
    const Slide& slide = windows.all()[axis];
    const int64_t begin = countsPads ? 0 : slide.padding;
    const int64_t end = slide.padding + slide.input + (countsPads ? windows.padAfter(axis) : 0);
    const Place factors = filledWith(1, slide.output);
    const std::span values = factors.stored->data.host<float>();
    for (int64_t i = 0; i < slide.output; ++i) {
      const auto tapsBefore = [&](int64_t place) {
        return std::clamp<int64_t>((place - i * slide.stride + slide.dilation - 1) / slide.dilation,
                                   0, slide.window);
      };
      values[i] = static_cast<float>(isSum ? 1 : slide.window) /
                  static_cast<float>(std::max<int64_t>(1, tapsBefore(end) - tapsBefore(begin)));
    }
    if (std::ranges::count(values, 1.F) == slide.output) continue;
    Lengths dims(windows.all().size() - axis, 1);
    dims.front() = slide.output;
    y = apply(draft, "multiply", {y, factors.as(dims)});
  }
  return y;
}

Place lowerPool(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const bool isMax = node.op == "max_pool";
  Geometry windows(node, node.attributes.integers("kernel"));
  bool hasPads = false;
  for (int i = 0; i < std::ssize(windows.all()); ++i) {
    hasPads = hasPads || windows.all()[i].padding > 0 || windows.padAfter(i) > 0;
  }
  const bool countsPads = !isMax && hasPads && node.attributes.flag("counts_pads");
  const bool isDilated = !windows.holdsForAll([](const Slide& s) { return s.dilation == 1; });
  Place y = isDilated ? poolOfTaps(draft, x, windows, isMax)
                      : poolOfWindows(draft, x, windows, isMax, countsPads);
  if (isMax || !(isDilated || countsPads)) return y;
  return averaged(draft, y, windows, isDilated, countsPads);
}

Place lowerAdaptivePool(Draft& draft, const Node& node) {
  const Place x = draft[node.inputs[0]];
  const Lengths& dims = node.outputs[0]->dims;
  require(productOf(std::span(dims).subspan(1)) > 0, "it gives {}; expected fixed lengths above 0",
          textOfLengths(dims));
  LayerConfig layer = poolLayer(draft, x, node.op == "adaptive_max_pool");
  PoolConfig& conf = *layer.mutable_pool();
  conf.set_adaptive(true);
  conf.set_output_x(dims.back());
  const int64_t height = x.rank() == 3 ? 1 : dims.rbegin()[1];
  if (height != dims.back()) conf.set_output_y(height);
  if (x.rank() == 5) conf.set_output_z(dims[kFirstSpatial]);
  return draft.add(std::move(layer), dims);
}

bool registerImages() {
  registerOperator("conv", [](Draft& draft, const Node& node) {
    return ConvolutionNode(draft, node).forwards();
  });
  registerOperator("conv_transpose", [](Draft& draft, const Node& node) {
    return ConvolutionNode(draft, node).backwards();
  });
  for (const std::string op : {"max_pool", "average_pool"}) {
    registerOperator(op, lowerPool);
    registerOperator("adaptive_" + op, lowerAdaptivePool);
  }
  return true;
}

const bool kImagesRegistered = registerImages();

}  // namespace
}  // namespace paddle::convert
