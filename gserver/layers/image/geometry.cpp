#include "gserver/layers/image/geometry.h"

#include <cmath>

#include "utils/error.h"

namespace paddle {
namespace {

constexpr int64_t kLongestStep = 1 << 20;
constexpr int64_t kMostOutside = 1024;

int64_t quotientDown(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

void checkStep(std::string_view what, int64_t value, int64_t least, std::string_view axis) {
  require(value >= least && value <= kLongestStep, "its {} along the {} is {}; expected {} to {}",
          what, axis, value, least, kLongestStep);
}

}  // namespace

ImageShape imageOf(const Inference& layer, int input, ImageShape stated) {
  const ValueShape& shape = layer.dense(input);
  const std::string& name = layer.inputName(input);
  ImageShape image = stated;
  if (image.channels == 0) image.channels = shape.channels;
  require(image.channels > 0,
          "input '{}' does not say how many channels it has; give them as num_channels (in a text "
          "config, channels), or give the data layer a height and width",
          name);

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
          "input '{}' has size {}, which is not {} channels of height {} and width {}", name,
          shape.size, image.channels, image.height, image.width);
  return image;
}

int64_t windowCount(const Slide& slide, Rounding rounding, std::string_view axis) {
  checkStep("window", slide.window, 1, axis);
  checkStep("stride", slide.stride, 1, axis);
  checkStep("dilation", slide.dilation, 1, axis);
  checkStep("padding", slide.padding, 0, axis);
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

}  // namespace paddle
