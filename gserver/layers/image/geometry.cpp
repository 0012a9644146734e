#include "gserver/layers/image/geometry.h"

#include <cmath>

#include "utils/error.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr int64_t kLongestStep = 1 << 20;
constexpr int64_t kMostOutside = 1024;

int64_t quotientDown(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

void checkStep(std::string_view what, int64_t value, int64_t least, std::string_view axis) {
  require(value >= least && value <= kLongestStep, "its {} along the {} is {}; expected {} to {}",
          what, axis, value, least, kLongestStep);
}

void checkSteps(const Slide& slide, std::string_view axis) {
  checkStep("window", slide.window, 1, axis);
  checkStep("stride", slide.stride, 1, axis);
  checkStep("dilation", slide.dilation, 1, axis);
  checkStep("padding", slide.padding, 0, axis);
}

int64_t channelsOf(const Inference& layer, int input, int64_t stated) {
  const int64_t channels = stated == 0 ? layer.inputs[input].channels : stated;
  require(channels > 0,
          "input '{}' does not say how many channels it has; give them as num_channels (in a text "
          "config, channels), or give the data layer a height and width",
          layer.inputName(input));
  return channels;
}

VolumeShape volumeOf(const Inference& layer, int input, VolumeShape volume) {
  const ValueShape& shape = layer.dense(input);
  const std::string& name = layer.inputName(input);
  if (volume.depth == 0) volume.depth = std::max<int64_t>(1, shape.depth);
  if (volume.height == 0) volume.height = shape.height;
  if (volume.width == 0) volume.width = shape.width;
  require(volume.height > 0 && volume.width > 0,
          "input '{}' has no depth, height and width; expected a volume", name);
  volume.channels = channelsOf(layer, input, volume.channels);
  require(volume.size() == shape.size,
          "input '{}' has size {}, which is not {} channels of depth {}, height {} and width {}",
          name, shape.size, volume.channels, volume.depth, volume.height, volume.width);
  return volume;
}

}  // namespace

ImageShape imageOf(const Inference& layer, int input, ImageShape stated) {
  const ValueShape& shape = layer.dense(input);
  const std::string& name = layer.inputName(input);
  ImageShape image = stated;
  image.channels = channelsOf(layer, input, stated.channels);

  const int64_t pixels = shape.size / image.channels;
  if (image.width > 0) {
    if (image.height == 0) image.height = image.width;
  } else if (shape.width > 0) {
    image.width = shape.width;
    image.height = shape.height;
  } else {
    image.width = std::max<int64_t>(1, static_cast<int64_t>(std::sqrt(pixels)));
    image.height = pixels / image.width;
  }
  require(image.size() == shape.size,
          "input '{}' has size {}, which is not {} channels of height {} and width {}{}", name,
          shape.size, image.channels, image.height, image.width,
          shape.depth > 0 ? "; it is a volume, and this layer is 2-D" : "");
  if (shape.channels == 0 && shape.width > 0 && shape.width != image.width) {
    warnOnce(fmt::format(
        "layer '{}' reads '{}' as {} x {}, as its config states, but the convolutions there make "
        "{} x {}, which v0.11 read; leave out the lengths and sizes from this layer on",
        layer.config.name(), name, image.height, image.width, shape.height, shape.width));
  }
  return image;
}

void VolumeShape::describe(ValueShape& value) const {
  ImageShape{channels, height, width}.describe(value);
  value.size = size();
  value.depth = depth > 1 ? depth : 0;
}

std::string VolumeShape::lengths() const {
  return (depth > 1 ? fmt::format("{} x ", depth) : "") + fmt::format("{} x {}", height, width);
}

VolumeShape volumeOrImageOf(const Inference& layer, int input, bool isVolume, VolumeShape stated) {
  if (isVolume) return volumeOf(layer, input, stated);
  const ImageShape image = imageOf(layer, input, {stated.channels, stated.height, stated.width});
  return {image.channels, 1, image.height, image.width};
}

int64_t windowCount(const Slide& slide, Rounding rounding, std::string_view axis) {
  checkSteps(slide, axis);
  require(slide.window <= slide.input + kMostOutside,
          "its window is {} along the {}; the limit is {} more than the input's {}", slide.window,
          axis, kMostOutside, slide.input);
  const int64_t room = slide.input + 2 * slide.padding - slide.span();
  const int64_t count =
      1 + quotientDown(room + (rounding == Rounding::Up ? slide.stride - 1 : 0), slide.stride);
  require(count >= 1, "its window spans {}, but the input's {} is only {}, with padding {}",
          slide.span(), axis, slide.input, slide.padding);
  return count;
}

int64_t shortestInput(const Slide& slide, std::string_view axis) {
  checkSteps(slide, axis);
  const int64_t spanned = (slide.output - 1) * slide.stride + slide.span();
  require(spanned > 2 * slide.padding,
          "its windows span {} along the {}, and the padding {} at each end leaves nothing",
          spanned, axis, slide.padding);
  return spanned - 2 * slide.padding;
}

}  // namespace paddle
