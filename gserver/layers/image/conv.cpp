#include "gserver/layers/image/conv.h"

#include "gserver/layers/definition.h"
#include "gserver/layers/image/conv_steps.h"

namespace paddle {
namespace {

/// Completes one input's conf, gives it its weight, and returns what comes out.
VolumeShape inferInput(Inference& layer, int input, ConvKind kind) {
  ConvConfig& conf = *layer.config.mutable_inputs(input)->mutable_conv_conf();
  const ConvShape shape = inferConvShape(layer, input, conf, layer.config.num_filters(), kind);
  layer.weights[input] = shape.weight();
  return shape.output();
}

template <ConvKind kKind>
void inferConv(Inference& layer) {
  LayerConfig& config = layer.config;
  const VolumeShape output = inferInput(layer, 0, kKind);
  for (int i = 1; i < layer.inputCount(); ++i) {
    const VolumeShape other = inferInput(layer, i, kKind);
    require(other == output, "input '{}' gives {} pixels; expected {}, as '{}' does",
            layer.inputName(i), other.lengths(), output.lengths(), layer.inputName(0));
  }
  output.describe(layer.output);
  if (kKind.isVolume && !config.has_shared_biases()) config.set_shared_biases(true);
  layer.bias = ParameterSpec::matrix(config.shared_biases() ? output.channels : layer.output.size,
                                     1, {{0, 0}});
}

template <ConvKind kKind>
ValueId lowerConv(const Inference& layer, Lowering& graph) {
  return graph.sum(layer.inputCount(), [&](int i) {
    const ConvShape shape(layer.config.inputs(i).conv_conf(), layer.output.channels, kKind);
    return addConvolution(shape, graph.input(i), graph.weight(i), graph);
  });
}

template <ConvKind kKind>
bool registerConv(const char* name, const std::vector<std::string>& aliases, const char* help) {
  return registerLayer({
      .name = name,
      .help = help,
      .aliases = aliases,
      .mostInputs = kAnyNumber,
      .fields = {"conv_conf", "num_filters", "shared_biases"},
      .bias = LayerType::Bias::ByDefault,
      .hasActivation = true,
      .infer = inferConv<kKind>,
      .lower = lowerConv<kKind>,
  });
}

const bool kConvRegistered = registerConv<ConvKind{}>(
    "exconv", {"conv", "cudnn_conv", "mkldnn_conv"},
    "The sum of each input's cross-correlation with `num_filters` filters, as "
    "[`conv_conf`](images.md#convolution) describes.");

const bool kTransposedRegistered = registerConv<ConvKind{.isTransposed = true}>(
    "exconvt", {"convt", "cudnn_convt"},
    "[Transposed convolution](images.md#transposed): each pixel of each input adds its multiple "
    "of the filters to a window of the output. A weight is [channel][filter of the group][y][x].");

const bool kVolumeRegistered = registerConv<ConvKind{.isVolume = true}>(
    "conv3d", {},
    "As `exconv`, over a [volume](images.md#volumes). The `_z` fields of `conv_conf` are for the "
    "depth. A weight is [filter][channel of the group][z][y][x].");

const bool kTransposedVolumeRegistered =
    registerConv<ConvKind{.isTransposed = true, .isVolume = true}>(
        "deconv3d", {},
        "As `exconvt`, over a [volume](images.md#volumes). A weight is "
        "[filter][z][y][x][channel of the group].");

}  // namespace

Convolution Conv::shapeIn(const Layouts& layouts) const { return inLayouts(planar_, layouts); }

ConvMemo Conv::forwardWith(const Epilogue& epilogue, Forward& call) const {
  convolveInto(call.newOutput(outputSize()), epilogue, call);
  return {call[0], call[1]};
}

void Conv::convolveInto(const Tensor& output, const Epilogue& epilogue, const Forward& call) const {
  convolve(shapeIn(call.layouts), call[0], call[1], epilogue, output);
}

void Conv::backward(const ConvMemo& memo, Backward& call) const {
  const Convolution shape = shapeIn(call.layouts);
  const Tensor& g = call.outputGradient;
  if (call.wants(0) && call.wants(1)) {
    const Target ofWeights = call.gradient(1);
    return convolveBackward(shape, memo.images, memo.weights, g, call.gradient(0), ofWeights);
  }
  if (call.wants(1)) convolveBackwardWeights(shape, memo.images, g, call.gradient(1));
  if (call.wants(0)) convolveBackwardInput(shape, g, memo.weights, call.gradient(0));
}

}  // namespace paddle
