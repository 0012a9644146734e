// The layers that only move an image's values: each is one strided copy.

#include <fmt/format.h>

#include <array>

#include "gserver/layers/definition.h"
#include "gserver/layers/image/image_conf.h"
#include "math/strided.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// One number for each of the channels, the height and the width.
using PerAxis = std::array<int64_t, 3>;
constexpr std::array kAxisNames = {"channels", "height", "width"};

PerAxis lengthsOf(const ImageShape& image) { return {image.channels, image.height, image.width}; }

StridedView imagesIn(const Tensor& rows, const ImageShape& image) {
  return {rows, {rows.rows(), image.channels, image.height, image.width}};
}

/// Copies `from(input)` to `to(output)`. The rest of the output is zeros.
class Rearrangement final : public LayerWith<NoMemo> {
 public:
  using View = std::function<StridedView(const Tensor& rows)>;

  Rearrangement(const Inference& layer, View from, View to)
      : from_(std::move(from)),
        to_(std::move(to)),
        inputSize_(layer.inputs[0].size),
        outputSize_(layer.output.size) {}

  Reach reach() const override { return Reach::Row; }

  NoMemo forward(Forward& call) const override {
    const Tensor& output = call.newOutput(outputSize_);
    if (outputSize_ > inputSize_) fill(output, 0);
    copyStrided(from_(call[0]), to_(output));
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    const Target gradient =
        outputSize_ < inputSize_ ? addTo(call.gradients[0]->sum()) : call.gradient(0);
    copyStrided(to_(call.outputGradient), from_(gradient.tensor), gradient.write);
  }

 private:
  View from_;
  View to_;
  int64_t inputSize_;
  int64_t outputSize_;
};

using View = Rearrangement::View;

View whole(const ImageShape& image) {
  return [=](const Tensor& rows) { return imagesIn(rows, image); };
}

View partOf(const ImageShape& image, const PerAxis& corner, const ImageShape& part) {
  return [=](const Tensor& rows) {
    return imagesIn(rows, image)
        .sliced(1, corner[0], part.channels)
        .sliced(2, corner[1], part.height)
        .sliced(3, corner[2], part.width);
  };
}

ImageShape outputOf(const Inference& layer) {
  return {layer.output.channels, layer.output.height, layer.output.width};
}

ValueId addCopy(const Inference& layer, Lowering& graph, View from, View to) {
  return graph.add(std::make_shared<Rearrangement>(layer, std::move(from), std::move(to)),
                   {graph.input(0)});
}

void inferPad(Inference& layer) {
  PadConfig& conf = *layer.config.mutable_inputs(0)->mutable_pad_conf();
  PerAxis lengths = lengthsOf(completeImageConf(layer, 0, *conf.mutable_image_conf()));
  const std::array pads = {conf.mutable_pad_c(), conf.mutable_pad_h(), conf.mutable_pad_w()};
  for (int axis = 0; axis < 3; ++axis) {
    auto& pad = *pads[axis];
    if (pad.empty()) pad.Resize(2, 0);
    require(pad.size() == 2, "pad_{} has {} numbers; expected 2, for before and after",
            kAxisNames[axis][0], pad.size());
    lengths[axis] += int64_t{pad[0]} + pad[1];
  }
  ImageShape{lengths[0], lengths[1], lengths[2]}.describe(layer.output);
}

ValueId lowerPad(const Inference& layer, Lowering& graph) {
  const PadConfig& conf = layer.config.inputs(0).pad_conf();
  const ImageShape image = imageIn(conf.image_conf());
  return addCopy(layer, graph, whole(image),
                 partOf(outputOf(layer), {conf.pad_c(0), conf.pad_h(0), conf.pad_w(0)}, image));
}

const bool kPadRegistered = registerLayer({
    .name = "pad",
    .help = "Puts zeros around an image. In `pad_conf`, each of `pad_c`, `pad_h` and `pad_w` is "
            "[before, after] for the channels, the height or the width; by default [0, 0].",
    .fields = {"pad_conf"},
    .infer = inferPad,
    .lower = lowerPad,
});

/// A config numbers the axes from that of the batch, which is never cut.
bool isCut(const LayerConfig& crop, int axis) { return axis + 1 >= crop.axis(); }

PerAxis cornerOf(const LayerConfig& crop) {
  PerAxis corner{};
  for (int axis = 0; axis < 3; ++axis) {
    if (!isCut(crop, axis) || crop.offset().empty()) continue;
    corner[axis] = crop.offset(crop.offset_size() == 1 ? 0 : axis + 1 - crop.axis());
  }
  return corner;
}

PerAxis cropTarget(Inference& layer, const ImageShape& image) {
  LayerConfig& config = layer.config;
  if (layer.inputCount() == 1) {
    require(config.shape_size() == 4,
            "its shape has {} numbers; expected [N, C, H, W], or a second input of that shape",
            config.shape_size());
    return {config.shape(1), config.shape(2), config.shape(3)};
  }
  if (!config.shape().empty()) {
    warnOnce(fmt::format("layer '{}': shape has no effect beside a second input", config.name()));
  }
  const ValueShape& like = layer.inputs[1];
  // v0.11 wrote this size even where an axis that is kept whole differs from the target's.
  if (config.size() == like.size) config.clear_size();
  return lengthsOf(imageOf(layer, 1, {like.channels > 0 ? like.channels : image.channels}));
}

void inferCrop(Inference& layer) {
  LayerConfig& config = layer.config;
  require(config.axis() >= 0 && config.axis() <= 3, "its axis is {}; expected 0 to 3",
          config.axis());
  require(config.offset_size() <= 1 || config.offset_size() == 4 - config.axis(),
          "it has {} offsets; expected one, or one for each axis from {} to 3",
          config.offset_size(), config.axis());
  const ImageShape image =
      completeImageConf(layer, 0, *config.mutable_inputs(0)->mutable_image_conf());
  const PerAxis target = cropTarget(layer, image);
  const PerAxis corner = cornerOf(config);
  PerAxis lengths = lengthsOf(image);
  for (int axis = 0; axis < 3; ++axis) {
    if (!isCut(config, axis)) continue;
    require(target[axis] > 0 && corner[axis] + target[axis] <= lengths[axis],
            "it cuts {} from offset {} along the {}; expected at least 1, within the input's {}",
            target[axis], corner[axis], kAxisNames[axis], lengths[axis]);
    lengths[axis] = target[axis];
  }
  ImageShape{lengths[0], lengths[1], lengths[2]}.describe(layer.output);
}

ValueId lowerCrop(const Inference& layer, Lowering& graph) {
  const ImageShape image = imageIn(layer.config.inputs(0).image_conf());
  return addCopy(layer, graph, partOf(image, cornerOf(layer.config), outputOf(layer)),
                 whole(outputOf(layer)));
}

const bool kCropRegistered = registerLayer({
    .name = "crop",
    .help = "Cuts an image to the shape of a second input, whose values are not read, or else to "
            "`shape`, which is [N, C, H, W]. Of those four axes, the ones before `axis` (2) stay "
            "whole, as N always does. The others start at their `offset`; a single one serves all.",
    .mostInputs = 2,
    .fields = {"image_conf", "axis", "offset", "shape"},
    .infer = inferCrop,
    .lower = lowerCrop,
});

void inferRotate(Inference& layer) {
  const LayerConfig& config = layer.config;
  const auto size = static_cast<uint64_t>(layer.dense(0).size);
  const uint64_t height = config.height(), width = config.width();
  require(height > 0 && width > 0 && size % height == 0 && size / height % width == 0,
          "input '{}' has size {}, which is no number of planes of height {} and width {}",
          layer.inputName(0), size, height, width);
  ImageShape{int64_t(size / height / width), int64_t(width), int64_t(height)}.describe(
      layer.output);
  if (height == width) return;
  warnOnce(
      fmt::format("layer '{0}' hands on planes of height {2} and width {1}; v0.11 declared "
                  "height {1} and width {2}, so image layers after it read them differently",
                  config.name(), height, width));
}

ValueId lowerRotate(const Inference& layer, Lowering& graph) {
  const ImageShape turned = outputOf(layer);
  const auto clockwise = [=](const Tensor& rows) {
    return imagesIn(rows, {turned.channels, turned.width, turned.height})
        .reversed(2)
        .permuted({0, 1, 3, 2});
  };
  return addCopy(layer, graph, clockwise, whole(turned));
}

const bool kRotateRegistered = registerLayer({
    .name = "rotate",
    .help = "Reads a row as planes of `height` by `width`, and turns each a quarter clockwise.",
    .fields = {"height", "width"},
    .infer = inferRotate,
    .lower = lowerRotate,
});

/// A volume's depth counts as height.
ImageShape imageOrVolume(const Inference& layer) {
  const ValueShape& input = layer.inputs[0];
  if (input.channels == 0 || input.width == 0) return imageOf(layer, 0, {});
  return imageOf(layer, 0,
                 {input.channels, input.size / input.channels / input.width, input.width});
}

Ragged stretched(const Ragged& level, int64_t factor, Device& device) {
  if (!level || factor == 1) return level;
  std::vector<int64_t> offsets;
  for (const int64_t offset : level.offsets()) offsets.push_back(offset * factor);
  const std::span starts = level.sampleStarts();
  return Ragged(offsets).withSampleStarts({starts.begin(), starts.end()}).to(device);
}

class SwitchOrder final : public LayerWith<NoMemo> {
 public:
  static void infer(Inference& layer) {
    ReshapeConfig& conf = *layer.config.mutable_reshape_conf();
    const int split = conf.height_axis_size();
    if (conf.width_axis().empty()) {
      for (int axis = split; axis < 4; ++axis) conf.add_width_axis(axis);
    }
    std::vector<uint32_t> axes(conf.height_axis().begin(), conf.height_axis().end());
    axes.insert(axes.end(), conf.width_axis().begin(), conf.width_axis().end());
    require(split >= 1 && split <= 3 && axes == std::vector<uint32_t>{0, 1, 2, 3},
            "its height_axis is [{}] and its width_axis [{}]; expected 0, 1, 2, 3 cut in two",
            fmt::join(conf.height_axis(), ", "), fmt::join(conf.width_axis(), ", "));
    const ImageShape image = imageOrVolume(layer);
    layer.output.size =
        (split < 2 ? image.height : 1) * (split < 3 ? image.width : 1) * image.channels;
  }

  explicit SwitchOrder(const Inference& layer)
      : image_(imageOrVolume(layer)), width_(layer.output.size) {}

  Reach reach() const override { return width_ == image_.size() ? Reach::Row : Reach::Batch; }

  NoMemo forward(Forward& call) const override {
    const Argument& input = call.operands.front();
    const int64_t rowsEach = image_.size() / width_;
    call.output = {
        packedCopy(channelsLast(input.value)).reshaped({input.rows() * rowsEach, width_}),
        stretched(input.sequences, rowsEach, call.device()),
        stretched(input.subSequences, rowsEach, call.device())};
    return {};
  }

  void backward(const NoMemo& /*memo*/, Backward& call) const override {
    const Target gradient = call.gradient(0);
    const StridedView place = channelsLast(gradient.tensor);
    copyStrided({call.outputGradient, place.shape()}, place, gradient.write);
  }

 private:
  StridedView channelsLast(const Tensor& rows) const {
    return imagesIn(rows, image_).permuted({0, 2, 3, 1});
  }

  ImageShape image_;
  int64_t width_;
};

const bool kSwitchRegistered = registerLayer({
    .name = "switch_order",
    .help = "Reorders the batch from [N][C][H][W] to [N][H][W][C]. The axes of that order which "
            "`reshape_conf` lists in `height_axis` make the rows: [0] gives a row for each image, "
            "[0, 1] for each line and [0, 1, 2] for each pixel.",
    .fields = {"reshape_conf"},
    .hasActivation = true,
    .infer = SwitchOrder::infer,
    .lower = lowerTo<SwitchOrder>,
});

}  // namespace
}  // namespace paddle
