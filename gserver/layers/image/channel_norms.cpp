// The layers that normalise each pixel across its channels.

#include <cmath>

#include "gserver/layers/definition.h"
#include "gserver/layers/image/geometry.h"
#include "math/response_norm.h"
#include "math/strided.h"
#include "utils/logging.h"
#include "utils/suggest.h"

namespace paddle {
namespace {

using E = const Expr&;

constexpr const char* kResponseNorm = "cmrnorm-projection";
constexpr const char* kCrossChannelNorm = "cross-channel-norm";
/// The type whose `scale` is yet to be divided by its `size`.
constexpr const char* kUndividedType = "mkldnn_lrn";

/// The memo is the input.
class ResponseNormalization final : public LayerWith<Tensor> {
 public:
  static void check(const LayerConfig& layer) {
    const NormConfig& conf = layer.inputs(0).norm_conf();
    require(conf.size() > 0, "its window has no size; expected at least 1 channel");
    require(conf.has_scale() && conf.has_pow(), "expected both scale and pow in its norm_conf");
    require(
        conf.scale() >= 0 && std::isfinite(float(conf.scale())) && std::isfinite(float(conf.pow())),
        "its scale is {} and its pow {}; expected finite numbers, and a scale of 0 or more",
        conf.scale(), conf.pow());
    if (conf.blocked()) warnOnce(fmt::format("layer '{}': blocked has no effect", layer.name()));
  }

  explicit ResponseNormalization(const Inference& layer) {
    const NormConfig& conf = layer.config.inputs(0).norm_conf();
    const int64_t channels = conf.channels();
    const int64_t window = conf.size();
    const double divisor = layer.config.type() == kUndividedType ? double(window) : 1;
    planar_ = {.channels = {channels},
               .pixels = layer.output.size / channels,
               .below = std::min((window - 1) / 2, channels - 1),
               .above = std::min(window / 2, channels - 1),
               .scale = float(conf.scale() / divisor),
               .power = float(conf.pow())};
  }

  Reach reach() const override { return Reach::Row; }
  LayoutNeeds layoutNeeds() const override {
    return {LayoutNeeds::Kind::Keeps, planar_.channels.count};
  }

  Tensor forward(Forward& call) const override {
    normalizeResponses(in(call.layouts), call[0], call.newOutput(call[0].cols()));
    return call[0];
  }

  void backward(const Tensor& input, Backward& call) const override {
    normalizeResponsesBackward(in(call.layouts), input, call.outputGradient, call.gradient(0));
  }

 private:
  ResponseNorm in(const Layouts& layouts) const {
    ResponseNorm norm = planar_;
    norm.channels.block = layouts.in.block;
    return norm;
  }

  ResponseNorm planar_{};
};

/// The first two have a row for each pixel.
struct PixelNorms {
  Tensor input;
  Tensor inverseLengths;
  Tensor scales;
};

class CrossChannelNorm final : public LayerWith<PixelNorms> {
 public:
  explicit CrossChannelNorm(const Inference& layer)
      : channels_(layer.output.channels), pixels_(layer.output.size / channels_) {}

  Reach reach() const override { return Reach::Row; }

  PixelNorms forward(Forward& call) const override {
    static const Formula kSquare = Formula::of([](E x) { return square(x); });
    static const Formula kInverseRoot = Formula::of([](E sum) { return 1 / sqrt(sum + 1e-6F); });
    static const Formula kScaled = Formula::of([](E x, E inverse, E w) { return x * inverse * w; });
    const Tensor x = pixelRows(call[0]);
    const Tensor inverse = Tensor::empty(x.device(), {x.rows(), 1});
    const Tensor y = Tensor::empty(x.device(), x.shape());
    map(kSquare, {x}, {sumPerRow(inverse)});
    map(kInverseRoot, {inverse}, {inverse});
    map(kScaled, {x, perRow(inverse), perChannel(call[1])}, {y});
    storePlanar(y, call.newOutput(call[0].cols()));
    return {x, inverse, call[1]};
  }

  void backward(const PixelNorms& memo, Backward& call) const override {
    static const Formula kSums = Formula::of([](E g, E x, E inverse, E w) {
      return std::vector{g * x * inverse * w, g * x * inverse};
    });
    static const Formula kGradient = Formula::of(
        [](E g, E x, E inverse, E w, E dot) { return (g * w - x * inverse * dot) * inverse; });
    const Tensor g = pixelRows(call.outputGradient);
    const Tensor dot = Tensor::empty(g.device(), {g.rows(), 1});
    const Operand inverse = perRow(memo.inverseLengths), scales = perChannel(memo.scales);
    map(kSums, {g, memo.input, inverse, scales}, {sumPerRow(dot), sumPerChannel(call.gradient(1))});
    if (!call.wants(0)) return;
    map(kGradient, {g, memo.input, inverse, scales, perRow(dot)}, {g});
    storePlanar(g, call.gradient(0));
  }

 private:
  StridedView channelsLast(const Tensor& images) const {
    return StridedView(images, {images.rows(), channels_, pixels_}).permuted({0, 2, 1});
  }

  Tensor pixelRows(const Tensor& images) const {
    return packedCopy(channelsLast(images)).reshaped({images.rows() * pixels_, channels_});
  }

  void storePlanar(const Tensor& pixelRows, const Target& images) const {
    const StridedView place = channelsLast(images.tensor);
    copyStrided({pixelRows, place.shape()}, place, images.write);
  }

  int64_t channels_;
  int64_t pixels_;
};

void inferNorm(Inference& layer) {
  NormConfig& conf = *layer.config.mutable_inputs(0)->mutable_norm_conf();
  if (!conf.has_norm_type()) conf.set_norm_type(kResponseNorm);
  const ImageShape image = imageOf(layer, 0, {conf.channels(), conf.img_size_y(), conf.img_size()});
  conf.set_channels(image.channels);
  conf.set_img_size(image.width);
  conf.set_output_x(image.width);
  conf.set_img_size_y(image.height);
  conf.set_output_y(image.height);
  image.describe(layer.output);
  if (conf.norm_type() == kResponseNorm) return ResponseNormalization::check(layer.config);
  if (conf.norm_type() != kCrossChannelNorm) {
    throw Error(unknownName("norm_type", conf.norm_type(), {kResponseNorm, kCrossChannelNorm}));
  }
  layer.weights[0] = ParameterSpec::matrix(image.channels, 1);
}

ValueId lowerNorm(const Inference& layer, Lowering& graph) {
  return layer.weights[0] ? lowerTo<CrossChannelNorm>(layer, graph)
                          : lowerTo<ResponseNormalization>(layer, graph);
}

const bool kChannelNormsRegistered = registerLayer({
    .name = "norm",
    .help = "Normalises each pixel across channels, by the `norm_type` of its `norm_conf`. "
            "`cmrnorm-projection`, the default, gives x (1 + `scale` s)^-`pow`, where s sums the "
            "squares of the `size` channels around x; an even window reaches further up. "
            "`cross-channel-norm` gives w x / sqrt(s + 1e-6), where s is over all channels and w "
            "is learnt for each.",
    .fields = {"norm_conf"},
    .infer = inferNorm,
    .lower = lowerNorm,
});

const bool kUndividedRegistered = registerLayer({
    .name = kUndividedType,
    .help = "As `norm`, but it divides `scale` by `size` first.",
    .fields = {"norm_conf"},
    .infer = inferNorm,
    .lower = lowerNorm,
});

}  // namespace
}  // namespace paddle
