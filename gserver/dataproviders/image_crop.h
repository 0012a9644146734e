#pragma once

#include <functional>
#include <optional>
#include <span>

#include "utils/random.h"

namespace paddle {

class AugmentConfig;
class DataConfig;

/// Cuts the window that an AugmentConfig describes out of planar images of one size.
class ImageCrop {
 public:
  /// Fills `values` with those of a stored image, from position `first` on.
  using Source = std::function<void(int64_t first, std::span<float> values)>;

  /// The lengths are those of the stored images. An Error if the window does not fit.
  ImageCrop(const AugmentConfig& config, int64_t channels, int64_t height, int64_t width);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int64_t size() const { return channels_ * height_ * width_; }
  int64_t storedSize() const { return channels_ * storedHeight_ * storedWidth_; }

  /// `random` is this image's own. Without it, the window is in the centre and is not mirrored.
  void cut(const Source& source, const std::optional<Random>& random,
           std::span<float> window) const;

 private:
  int64_t channels_;
  int64_t storedHeight_, storedWidth_;
  int64_t height_, width_;
  int64_t padding_;
  bool flips_;
};

/// Gives each array of `other` that has no crop of its own that of its layer in `training`.
void inheritCrops(const DataConfig& training, DataConfig& other);

}  // namespace paddle
