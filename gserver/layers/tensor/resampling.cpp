// The layers on tensors that give axes other lengths: pads, resizing and convolutions.

#include "gserver/layers/tensor/resampling.h"

#include <cmath>

#include "gserver/layers/tensor/tensor_form.h"
#include "math/derived_convolutions.h"

namespace paddle {
namespace {

using Kind = ValueShape::Kind;

constexpr int64_t kLongestAxis = 1 << 24;

void checkLength(std::string_view what, int64_t length, int64_t least) {
  require(length >= least && length <= kLongestAxis, "{} is {}; expected {} to {}", what, length,
          least, kLongestAxis);
}

/// Each of its axes in turn is a sum of taps. The memo is the input's shape.
class Resampling : public TensorLayer<Shape> {
 public:
  explicit Resampling(const Inference& layer) : TensorLayer(layer), config_(layer.config.tensor()) {
    require(form_.sharedKind() != Kind::Ids, "its input holds ids; expected floats");
    const Lengths& dims = form_.inputs().front().dims;
    for (const int axis : config_.axes()) axes_.push_back(axisAmong(axis, std::ssize(dims)));
    reducedLengths(dims, axes_, true);  // refuses an axis that comes twice
  }

  Shape forward(Forward& call) const override {
    Tensor values = form_.read(call, 0);
    const Shape shape = values.shape();
    outputFor(shape);
    // The last axis is the slowest, so it goes first: most layers make more values than they read.
    for (size_t i = axes_.size(); i-- > 0;)
      values = sumTaps(values, axes_[i], tapsOf(i, shape[axes_[i]]));
    form_.write(call, values);
    return shape;
  }

  void backward(const Shape& shape, Backward& call) const override {
    Tensor g = reshapedWhole(call.outputGradient, outputFor(shape));
    for (size_t i = 0; i < axes_.size(); ++i) {
      g = sumTaps(g, axes_[i], tapsOf(i, shape[axes_[i]]).transposed());
    }
    copy(g, gradientIn(shape, call, 0));
  }

  /// For the axis that is number `position` in the config, which has `given` places.
  Taps tapsOf(size_t position, int64_t given) const {
    const int index = static_cast<int>(position);
    require(given > 0, "axis {} is empty; expected values to take", axes_[index]);
    Taps taps{lengthOf(index, given), given};
    for (int64_t place = 0; place < taps.toLength; ++place) addTaps(index, place, taps);
    return taps;
  }

 protected:
  void setOutput() {
    form_.setOutput(outputFor(form_.inputs().front().dims), Kind::Dense,
                    std::ranges::count(axes_, 0) > 0 ? -1 : 0);
  }
  Shape outputFor(const Shape& input) const { return shapeOfTensor(outputFor(lengthsOf(input))); }

  TensorConfig config_;
  std::vector<int> axes_;

 private:
  /// For the axis that is number `index` in the config.
  virtual int64_t lengthOf(int index, int64_t given) const = 0;
  virtual void addTaps(int index, int64_t place, Taps& taps) const = 0;

  Lengths outputFor(Lengths input) const {
    for (int i = 0; i < std::ssize(axes_); ++i) input[axes_[i]] = lengthOf(i, input[axes_[i]]);
    return input;
  }
};

class Pad final : public Resampling {
 public:
  explicit Pad(const Inference& layer) : Resampling(layer) {
    const std::string& mode = config_.function();
    isConstant_ = mode.empty() || mode == "constant";
    require(isConstant_ || mode == "reflect" || mode == "edge" || mode == "wrap",
            "its function is '{}'; expected constant, reflect, edge or wrap", mode);
    require(
        config_.starts_size() == config_.axes_size() && config_.ends_size() == config_.axes_size(),
        "it has {} axes; expected as many starts and ends", config_.axes_size());
    require(config_.values_size() <= (isConstant_ ? 1 : 0),
            "it has {} values; expected one at most, for a constant pad", config_.values_size());
    for (const int64_t pad : config_.starts()) checkLength("a pad", pad, 0);
    for (const int64_t pad : config_.ends()) checkLength("a pad", pad, 0);
    setOutput();
  }

  Shape forward(Forward& call) const override {
    if (!isConstant_) return Resampling::forward(call);
    const Tensor input = form_.read(call, 0);
    const Tensor output = Tensor::empty(call.device(), outputFor(input.shape()));
    fill(output, config_.values().empty() ? 0 : static_cast<float>(config_.values(0)));
    copyStrided(input, inside(output, input.shape()));
    form_.write(call, output);
    return input.shape();
  }

  void backward(const Shape& shape, Backward& call) const override {
    if (!isConstant_) return Resampling::backward(shape, call);
    const Target gradient = gradientIn(shape, call, 0);
    copyStrided(inside(reshapedWhole(call.outputGradient, outputFor(shape)), shape),
                gradient.tensor, gradient.write);
  }

 private:
  StridedView inside(StridedView view, const Shape& input) const {
    for (int i = 0; i < std::ssize(axes_); ++i) {
      view = view.sliced(axes_[i], config_.starts(i), input[axes_[i]]);
    }
    return view;
  }

  int64_t lengthOf(int index, int64_t given) const override {
    return given == kFreeLength ? given : config_.starts(index) + given + config_.ends(index);
  }

  void addTaps(int index, int64_t place, Taps& taps) const override {
    const int64_t last = taps.fromLength - 1;
    const auto within = [](int64_t x, int64_t period) { return (x % period + period) % period; };
    int64_t from = place - config_.starts(index);
    if (config_.function() == "wrap") from = within(from, last + 1);
    if (config_.function() == "reflect" && last > 0) {
      from = last - std::abs(within(from, 2 * last) - last);
    }
    taps.all.push_back({place, std::clamp<int64_t>(from, 0, last), 1});
  }

  bool isConstant_;
};

class Resize final : public Resampling {
 public:
  explicit Resize(const Inference& layer)
      : Resampling(layer), slope_(layer.config.has_slope() ? layer.config.slope() : -0.75) {
    const std::string& mode = config_.function();
    reach_ = mode == "linear" ? 1 : mode == "cubic" ? 2 : 0;
    require(reach_ > 0 || mode == "nearest",
            "its function is '{}'; expected nearest, linear or cubic", mode);
    require(config_.dims_size() == config_.axes_size() &&
                config_.values_size() == 2 * config_.axes_size(),
            "it has {} axes; expected as many dims, and twice as many values", config_.axes_size());
    for (const int64_t length : config_.dims()) checkLength("a length", length, 1);
    for (const double value : config_.values()) {
      require(std::abs(value) <= kLongestAxis, "a value is {}; expected at most {} in size", value,
              kLongestAxis);
    }
    setOutput();
  }

 private:
  int64_t lengthOf(int index, int64_t /*given*/) const override { return config_.dims(index); }

  /// The hat function, or Keys' cubic.
  double weightAt(double distance) const {
    if (reach_ == 1) return 1 - distance;
    if (distance <= 1) return ((slope_ + 2) * distance - (slope_ + 3)) * distance * distance + 1;
    return slope_ * (((distance - 5) * distance + 8) * distance - 4);
  }

  void addTaps(int index, int64_t place, Taps& taps) const override {
    const double step = config_.values(2 * index);
    const double first = config_.values(2 * index + 1);
    double position = static_cast<double>(place) * step + first;
    // As in PyTorch, whose rounding to floats decides which pixel some places get.
    if (reach_ == 0 && first == 0) position = static_cast<float>(place) * static_cast<float>(step);
    const auto below = static_cast<int64_t>(std::floor(position));
    const auto add = [&](int64_t from, double weight) {
      if (weight == 0) return;
      taps.all.push_back(
          {place, std::clamp<int64_t>(from, 0, taps.fromLength - 1), static_cast<float>(weight)});
    };
    if (reach_ == 0) return add(below, 1);
    for (int64_t from = below + 1 - reach_; from <= below + reach_; ++from) {
      add(from, weightAt(std::abs(position - static_cast<double>(from))));
    }
  }

  double slope_;
  int reach_;  // how many places on each side count
};

struct ConvolutionMemo {
  Tensor images, weights;
};

/// For what the image layers cannot do: weights that are computed, and any volume.
class TensorConvolution final : public TensorLayer<ConvolutionMemo> {
 public:
  explicit TensorConvolution(const Inference& layer)
      : TensorLayer(layer), isTransposed_(layer.config.tensor().function() == "conv_transpose") {
    const TensorConfig& config = layer.config.tensor();
    require(isTransposed_ || config.function().empty() || config.function() == "conv",
            "its function is '{}'; expected conv or conv_transpose", config.function());
    require(form_.sharedKind() != Kind::Ids, "its inputs hold ids; expected floats");
    const Lengths& images = form_.inputs()[0].dims;
    const Lengths& weights = form_.inputs()[1].dims;
    const int count = static_cast<int>(images.size()) - 2;
    require(count >= 1 && count <= 3 && weights.size() == images.size() &&
                productOf(std::span(images).subspan(1)) > 0 && productOf(weights) > 0,
            "its inputs are {} and {}; expected 3 to 5 axes in both, all fixed but the batch's",
            textOfLengths(images), textOfLengths(weights));
    require(config.steps_size() == count && config.dims_size() == count,
            "expected {} strides in tensor.steps, and as many dilations in tensor.dims", count);

    Lengths output = images;
    output[1] = layer.config.num_filters();
    setChannels(images[1], output[1], weights);
    const std::array slides = {&shape_.z, &shape_.plane.y, &shape_.plane.x};
    for (int i = 0; i < count; ++i) {
      checkLength("a stride", config.steps(i), 1);
      checkLength("a dilation", config.dims(i), 1);
      checkLength("a length", images[2 + i], 1);
      checkLength("a window", weights[2 + i], 1);
      Slide& slide = *slides[3 - count + i];
      slide = {images[2 + i], images[2 + i], weights[2 + i], config.steps(i), 0, config.dims(i)};
      if (isTransposed_) slide.input = (slide.output - 1) * slide.stride + slide.span();
      require(slide.span() <= slide.input, "its window spans {}, but the axis is only {} long",
              slide.span(), slide.input);
      slide.output = (slide.input - slide.span()) / slide.stride + 1;
      output[2 + i] = isTransposed_ ? slide.input : slide.output;
    }
    form_.setOutput(output, Kind::Dense, 0);
  }

  ConvolutionMemo forward(Forward& call) const override {
    const Tensor images = form_.read(call, 0);
    Lengths lengths = form_.outputDims();
    lengths.front() = images.rows();
    const Tensor output = Tensor::empty(call.device(), shapeOfTensor(lengths));
    ConvolutionMemo memo{images, form_.read(call, 1)};
    apply(isTransposed_, images, memo.weights, output);
    form_.write(call, output);
    return memo;
  }

  void backward(const ConvolutionMemo& memo, Backward& call) const override {
    const Tensor& g = call.outputGradient;
    if (call.wants(1)) {
      convolveBackwardWeights(shape_, isTransposed_ ? g : memo.images,
                              isTransposed_ ? memo.images : g,
                              gradientIn(memo.weights.shape(), call, 1));
    }
    if (call.wants(0)) {
      apply(!isTransposed_, g, memo.weights, gradientIn(memo.images.shape(), call, 0));
    }
  }

 private:
  void setChannels(int64_t channels, int64_t filters, const Lengths& weights) {
    Convolution& plane = shape_.plane;
    plane.in.count = isTransposed_ ? filters : channels;
    plane.out.count = isTransposed_ ? channels : filters;
    plane.groups = plane.in.count / weights[1];
    require(plane.groups > 0 && plane.in.count % weights[1] == 0 && plane.out.count == weights[0] &&
                weights[0] % plane.groups == 0,
            "its weights are {}, which do not make {} channels of {}", textOfLengths(weights),
            filters, channels);
  }

  void apply(bool backwards, const Tensor& from, const Tensor& weights, const Target& to) const {
    backwards ? convolveBackwardInput(shape_, from, weights, to)
              : convolve(shape_, from, weights, to);
  }

  bool isTransposed_;
  VolumeConvolution shape_;
};

const bool kPad = registerTensorLayer<Pad>({
    .name = "tensor_pad",
    .help = "Adds `tensor.starts` places before each of `tensor.axes`, and `tensor.ends` after. "
            "`tensor.function` fills them as NumPy's `pad`: `constant` (the default) with "
            "`tensor.values` (0), `reflect`, `edge` or `wrap`.",
});

const bool kResize = registerTensorLayer<Resize>({
    .name = "tensor_resize",
    .help = "Gives `tensor.axes` the lengths `tensor.dims`. `tensor.values` has an a and a b for "
            "each axis: place i is read at a i + b, and the ends repeat outwards. "
            "`tensor.function` is `nearest`, which rounds down, `linear`, or `cubic` with the "
            "coefficient `slope` (-0.75).",
    .fields = {"slope"},
});

const bool kConvolution = registerTensorLayer<TensorConvolution>({
    .name = "tensor_conv",
    .help = "Inputs: images with 1 to 3 spatial axes, and filters in PyTorch's order, which may be "
            "computed. `tensor.function` is `conv` (the default) or `conv_transpose`, to "
            "`num_filters` channels, with the strides `tensor.steps`, the dilations `tensor.dims` "
            "and no padding. The shapes decide the groups.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"num_filters"},
});

}  // namespace

Lengths resampledLengths(const Inference& layer) {
  if (layer.config.type() == "tensor_pad") return Pad(layer).form().outputDims();
  if (layer.config.type() == "tensor_resize") return Resize(layer).form().outputDims();
  return TensorConvolution(layer).form().outputDims();
}

Taps resamplingTaps(const Inference& layer, int index, int64_t length) {
  return layer.config.type() == "tensor_pad" ? Pad(layer).tapsOf(index, length)
                                             : Resize(layer).tapsOf(index, length);
}

}  // namespace paddle
