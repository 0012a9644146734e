#include "gserver/layers/image/conv.h"

#include <cmath>

#include "gserver/layers/definition.h"
#include "gserver/layers/image/geometry.h"

namespace paddle {
namespace {

Convolution shapeOf(const ConvConfig& conf, int64_t filters) {
  Convolution shape;
  shape.in.count = conf.channels();
  shape.out.count = filters;
  shape.y = {conf.img_size_y(), conf.output_y(),  conf.filter_size_y(),
             conf.stride_y(),   conf.padding_y(), conf.dilation_y()};
  shape.x = {conf.img_size(), conf.output_x(), conf.filter_size(),
             conf.stride(),   conf.padding(),  conf.dilation()};
  shape.groups = conf.groups();
  return shape;
}

void fillDefaults(ConvConfig& conf) {
  require(conf.has_filter_size(), "it has no filter_size");
  if (!conf.has_stride()) conf.set_stride(1);
  if (!conf.has_groups()) conf.set_groups(1);
  conf.set_padding(conf.padding());
  conf.set_dilation(conf.dilation());
  conf.set_caffe_mode(conf.caffe_mode());
  if (!conf.has_filter_size_y()) conf.set_filter_size_y(conf.filter_size());
  if (!conf.has_stride_y()) conf.set_stride_y(conf.stride());
  if (!conf.has_padding_y()) conf.set_padding_y(conf.padding());
  if (!conf.has_dilation_y()) conf.set_dilation_y(conf.dilation());
}

/// Completes one input's conf, gives it its weight, and returns the image that comes out.
ImageShape inferInput(Inference& layer, int input) {
  ConvConfig& conf = *layer.config.mutable_inputs(input)->mutable_conv_conf();
  fillDefaults(conf);
  const ImageShape image =
      imageOf(layer, input, {conf.channels(), conf.img_size_y(), conf.img_size()});
  const int64_t filters = layer.config.num_filters();
  require(conf.groups() > 0 && image.channels % conf.groups() == 0 && filters % conf.groups() == 0,
          "it has {} groups; expected a number that divides its {} channels and its {} filters",
          conf.groups(), image.channels, filters);
  require(conf.filter_size_z() == 1, "filter_size_z is {}; this layer is 2-D",
          conf.filter_size_z());
  conf.set_channels(image.channels);
  conf.set_filter_channels(image.channels / conf.groups());
  conf.set_img_size_y(image.height);
  conf.set_img_size(image.width);

  const Convolution shape = shapeOf(conf, filters);
  const Rounding rounding = conf.caffe_mode() ? Rounding::Down : Rounding::Up;
  const ImageShape output{filters, windowCount(shape.y, rounding, "height"),
                          windowCount(shape.x, rounding, "width")};
  require(!conf.has_output_x() || conf.output_x() == output.width,
          "output_x is given as {}, but its windows make it {}", conf.output_x(), output.width);
  conf.set_output_y(output.height);
  conf.set_output_x(output.width);

  // The original's rule, which knows neither groups nor oblong filters.
  const double fanIn = std::pow(shape.x.window, 2) * static_cast<double>(image.channels);
  layer.weights[input] = {
      .size = checkedProduct({filters, shape.groupChannels(), shape.y.window, shape.x.window}),
      .initial = {{0, std::sqrt(2 / fanIn)}}};
  return output;
}

void inferConv(Inference& layer) {
  LayerConfig& config = layer.config;
  require(config.num_filters() > 0, "it has no num_filters");
  const ImageShape output = inferInput(layer, 0);
  for (int i = 1; i < layer.inputCount(); ++i) {
    const ImageShape other = inferInput(layer, i);
    require(other == output, "input '{}' gives {} x {} pixels; expected {} x {}, as '{}' does",
            layer.inputName(i), other.height, other.width, output.height, output.width,
            layer.inputName(0));
  }
  output.describe(layer.output);
  layer.bias = ParameterSpec::matrix(config.shared_biases() ? output.channels : layer.output.size,
                                     1, {{0, 0}});
}

ValueId lowerConv(const Inference& layer, Lowering& graph) {
  return graph.sum(layer.inputCount(), [&](int i) {
    const Convolution shape = shapeOf(layer.config.inputs(i).conv_conf(), layer.output.channels);
    return graph.add(std::make_shared<Conv>(shape), {graph.input(i), graph.weight(i)});
  });
}

const bool kRegistered = registerLayer({
    .name = "exconv",
    .help = "The sum of each input's cross-correlation with `num_filters` filters, as `conv_conf` "
            "describes.",
    .aliases = {"conv", "cudnn_conv", "mkldnn_conv"},
    .mostInputs = kAnyNumber,
    .fields = {"conv_conf", "num_filters", "shared_biases"},
    .bias = LayerType::Bias::ByDefault,
    .hasActivation = true,
    .infer = inferConv,
    .lower = lowerConv,
});

}  // namespace

ConvMemo Conv::forwardWith(const Epilogue& epilogue, Forward& call) const {
  convolve(inLayouts(planar_, call.layouts), call[0], call[1], epilogue,
           call.newOutput(planar_.outputSize()));
  return {call[0], call[1]};
}

void Conv::backward(const ConvMemo& memo, Backward& call) const {
  const Convolution shape = inLayouts(planar_, call.layouts);
  const Tensor& g = call.outputGradient;
  if (call.wants(1)) convolveBackwardWeights(shape, memo.images, g, call.gradient(1));
  if (call.wants(0)) convolveBackwardInput(shape, g, memo.weights, call.gradient(0));
}

}  // namespace paddle
