#include "gserver/dataproviders/image_crop.h"

#include <algorithm>

#include "proto/data_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

constexpr int64_t kMostPadding = 1024;

enum Draw { kTop, kLeft, kMirror };

}  // namespace

ImageCrop::ImageCrop(const AugmentConfig& config, int64_t channels, int64_t height, int64_t width)
    : channels_(channels),
      storedHeight_(height),
      storedWidth_(width),
      height_(config.has_crop_height() ? config.crop_height() : height),
      width_(config.has_crop_width() ? config.crop_width() : width),
      padding_(config.padding()),
      flips_(config.flip()) {
  require(padding_ >= 0 && padding_ <= kMostPadding, "the crop's padding is {}; expected 0 to {}",
          padding_, kMostPadding);
  require(height_ > 0 && width_ > 0 && height_ <= height + 2 * padding_ &&
              width_ <= width + 2 * padding_,
          "the crop is {} x {}; expected at least 1 x 1, within the images of {} x {} and their "
          "padding of {}",
          height_, width_, height, width, padding_);
}

void ImageCrop::cut(const Source& source, const std::optional<Random>& random,
                    std::span<float> window) const {
  const auto startIn = [&](int64_t room, Draw draw) {
    const int64_t padded = room + 2 * padding_;
    return (random ? int64_t(random->below(padded + 1, draw)) : padded / 2) - padding_;
  };
  const int64_t top = startIn(storedHeight_ - height_, kTop);
  const int64_t left = startIn(storedWidth_ - width_, kLeft);
  const bool mirrors = flips_ && random && random->below(2, kMirror) == 1;
  // The columns of the window that lie in the image.
  const int64_t begin = std::clamp<int64_t>(-left, 0, width_);
  const int64_t end = std::clamp(storedWidth_ - left, begin, width_);

  if (padding_ > 0) std::ranges::fill(window, 0);
  for (int64_t channel = 0; begin < end && channel < channels_; ++channel) {
    for (int64_t y = std::max<int64_t>(0, -top); y < std::min(height_, storedHeight_ - top); ++y) {
      const std::span line = window.subspan((channel * height_ + y) * width_, width_);
      source((channel * storedHeight_ + top + y) * storedWidth_ + left + begin,
             line.subspan(begin, end - begin));
      if (mirrors) std::ranges::reverse(line);
    }
  }
}

void inheritCrops(const DataConfig& training, DataConfig& other) {
  for (ArrayConfig& array : *other.mutable_array()) {
    const auto trained = std::ranges::find(training.array(), array.layer(), &ArrayConfig::layer);
    if (trained != training.array().end() && trained->has_augment() && !array.has_augment()) {
      *array.mutable_augment() = trained->augment();
    }
  }
}

}  // namespace paddle
