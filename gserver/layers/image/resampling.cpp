// maxout, bilinear_interp and scale_sub_region.

#include <cmath>

#include "gserver/layers/definition.h"
#include "gserver/layers/image/image_conf.h"
#include "math/regions.h"

namespace paddle {
namespace {

using E = const Expr&;

struct Contest {
  Tensor input;
  Tensor maxima;
};

class MaxOut final : public LayerWith<Contest> {
 public:
  static void infer(Inference& layer) {
    MaxOutConfig& conf = *layer.config.mutable_inputs(0)->mutable_maxout_conf();
    ImageShape image = completeImageConf(layer, 0, *conf.mutable_image_conf());
    require(conf.groups() > 1 && image.channels % conf.groups() == 0,
            "groups is {}; expected a number above 1 that divides its {} channels", conf.groups(),
            image.channels);
    image.channels /= conf.groups();
    image.describe(layer.output);
  }

  explicit MaxOut(const Inference& layer)
      : groups_(layer.config.inputs(0).maxout_conf().groups()),
        pixels_(layer.output.height * layer.output.width) {}

  Reach reach() const override { return Reach::Row; }

  Contest forward(Forward& call) const override {
    static const Formula kLarger = Formula::of([](E a, E b) { return max(a, b); });
    const Tensor input = call[0].isContiguous() ? call[0] : call[0].clone();
    const Tensor maxima = planesOf(call.newOutput(input.cols() / groups_));
    for (int64_t i = 1; i < groups_; ++i) {
      map(kLarger, {i == 1 ? rival(input, 0) : maxima, rival(input, i)}, {maxima});
    }
    return {input, maxima};
  }

  /// The first rival that equals the maximum takes the gradient, and leaves none for the rest.
  void backward(const Contest& memo, Backward& call) const override {
    static const Formula kTakenAndLeft = Formula::of([](E x, E most, E g) {
      return std::vector{ifPositive(equal(x, most), g, 0), ifPositive(equal(x, most), 0, g)};
    });
    const Target gradient = call.gradient(0);
    const Tensor left = Tensor::empty(memo.maxima.device(), memo.maxima.shape());
    for (int64_t i = 0; i < groups_; ++i) {
      map(kTakenAndLeft,
          {rival(memo.input, i), memo.maxima, i == 0 ? planesOf(call.outputGradient) : left},
          {Target(rival(gradient.tensor, i), gradient.write), left});
    }
  }

 private:
  Tensor planesOf(const Tensor& output) const {
    return output.reshaped({output.size() / pixels_, pixels_});
  }

  /// Channel `index` of each group, with a row for each plane of the output.
  Tensor rival(const Tensor& input, int64_t index) const {
    return input.reshaped({input.size() / (groups_ * pixels_), groups_ * pixels_})
        .columnRange(index * pixels_, (index + 1) * pixels_);
  }

  int64_t groups_;
  int64_t pixels_;
};

const bool kMaxOutRegistered = registerLayer({
    .name = "maxout",
    .help =
        "At each pixel, the maximum of each run of `maxout_conf.groups` adjacent channels. With "
        "as many channels as values, it works on a vector.",
    .fields = {"maxout_conf"},
    .infer = MaxOut::infer,
    .lower = lowerTo<MaxOut>,
});

class BilinearInterp final : public LayerWith<NoMemo> {
 public:
  static void infer(Inference& layer) {
    BilinearInterpConfig& conf = *layer.config.mutable_inputs(0)->mutable_bilinear_interp_conf();
    const ImageShape image = completeImageConf(layer, 0, *conf.mutable_image_conf());
    require(conf.out_size_x() > 0 && conf.out_size_y() > 0,
            "out_size_x is {} and out_size_y {}; expected at least 1 for each", conf.out_size_x(),
            conf.out_size_y());
    ImageShape{image.channels, conf.out_size_y(), conf.out_size_x()}.describe(layer.output);
  }

  explicit BilinearInterp(const Inference& layer)
      : from_(imageIn(layer.config.inputs(0).bilinear_interp_conf().image_conf())),
        to_(layer.output) {}

  Reach reach() const override { return Reach::Row; }

  NoMemo forward(Forward& call) const override {
    resizeBilinearly({call[0], from_.height, from_.width},
                     {call.newOutput(to_.size), to_.height, to_.width});
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    resizeBilinearlyBackward({call.outputGradient, to_.height, to_.width},
                             {call.gradients[0]->sum(), from_.height, from_.width});
  }

 private:
  ImageShape from_;
  ValueShape to_;
};

const bool kBilinearRegistered = registerLayer({
    .name = "bilinear_interp",
    .help =
        "Resizes each channel to the `out_size_y` by `out_size_x` of `bilinear_interp_conf`. The "
        "corner pixels stay at the corners, and each other one blends its four nearest; so "
        "shrinking does not average.",
    .fields = {"bilinear_interp_conf"},
    .infer = BilinearInterp::infer,
    .lower = lowerTo<BilinearInterp>,
});

/// The memo is the boxes.
class ScaleSubRegion final : public LayerWith<Tensor> {
 public:
  static void infer(Inference& layer) {
    ScaleSubRegionConfig& conf = *layer.config.mutable_inputs(0)->mutable_scale_sub_region_conf();
    require(conf.has_value() && std::isfinite(conf.value()),
            "it has no finite `value` to multiply by");
    layer.dense(1);
    layer.expectSize(1, 6, "the first and last channel, row and column of a box");
    completeImageConf(layer, 0, *conf.mutable_image_conf()).describe(layer.output);
  }

  explicit ScaleSubRegion(const Inference& layer)
      : image_(layer.output), factor_(layer.config.inputs(0).scale_sub_region_conf().value()) {}

  Reach reach() const override { return Reach::Row; }

  Tensor forward(Forward& call) const override {
    checkBoxes(planesOf(call[0]), call[1]);
    const Tensor& output = call.outputOver(0);
    scaleBoxes(planesOf(call[0]), call[1], factor_, output);
    return call[1];
  }

  void backward(const Tensor& boxes, Backward& call) const override {
    if (!call.wants(0)) return;
    const Target gradient = call.gradientOverOutput(0);
    scaleBoxes(planesOf(call.outputGradient), boxes, factor_, gradient);
  }

 private:
  ImagePlanes planesOf(const Tensor& rows) const { return {rows, image_.height, image_.width}; }

  ValueShape image_;
  float factor_;
};

const bool kScaleRegistered = registerLayer({
    .name = "scale_sub_region",
    .help = "Inputs: an image, and a box in it as six numbers: the first and last channel, row and "
            "column, counted from 1. Multiplies what is in the box by "
            "`scale_sub_region_conf.value`. The box gets no gradient.",
    .fewestInputs = 2,
    .mostInputs = 2,
    .fields = {"scale_sub_region_conf"},
    .infer = ScaleSubRegion::infer,
    .lower = lowerTo<ScaleSubRegion>,
});

}  // namespace
}  // namespace paddle
