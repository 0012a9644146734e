// Slots of images: a cell is the path of a picture file, or an array of pixels.

#include <map>

#include "gserver/dataproviders/columns/moments.h"
#include "gserver/dataproviders/columns/reservoir.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "gserver/dataproviders/formats/images.h"

namespace paddle {
namespace {

/// Larger pictures are scaled down to this, unless the config gives a size.
constexpr int kLongestDefaultSide = 224;
constexpr size_t kPicturesForStatistics = 256;
constexpr int64_t kMostChannels = 4;

int64_t sizeOf(const PictureShape& shape) {
  return int64_t{shape.channels} * shape.height * shape.width;
}

/// The shape that images are resized to. A slot that crops has the crop's shape as its own, and
/// these sides in `extent`.
PictureShape storedShape(const FittedSlot& fitted) {
  if (fitted.extent_size() != 2) return {fitted.channels(), fitted.height(), fitted.width()};
  return {fitted.channels(), int(fitted.extent(0)), int(fitted.extent(1))};
}

ImageCrop cropOf(const SlotConfig& slot, const PictureShape& stored) {
  return {slot.augment(), stored.channels, stored.height, stored.width};
}

std::string_view pathIn(Cells& cells) {
  const std::string_view path = cells.text(0);
  require(!path.empty(), "expected the path of a picture");
  return path;
}

/// Copies an Array cell into `pixels`, as [channels, height, width].
PictureShape readPixels(Cells& cells, std::vector<float>& pixels) {
  const std::span<const float> values = cells.block().valuesOf(cells[0]);
  const std::span<const int64_t> axes = cells.shape();
  require(axes.size() == 2 || axes.size() == 3, "expected an array of 2 or 3 axes for each image");
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "expected finite pixels");
  pixels.assign(values.begin(), values.end());
  if (axes.size() == 2) return {1, int(axes[0]), int(axes[1])};
  if (axes[2] > kMostChannels || axes[0] <= kMostChannels) {
    return {int(axes[0]), int(axes[1]), int(axes[2])};
  }
  const size_t channels = axes[2];
  const size_t area = values.size() / channels;
  for (size_t i = 0; i < values.size(); ++i) pixels[i % channels * area + i / channels] = values[i];
  return {int(channels), int(axes[0]), int(axes[1])};
}

void requireShape(const PictureShape& found, const PictureShape& wanted) {
  require(found == wanted,
          "expected an image of {} x {} x {}, not {} x {} x {}: arrays are not resized",
          wanted.channels, wanted.height, wanted.width, found.channels, found.height, found.width);
}

class ImageFitter final : public SlotFitter {
 public:
  explicit ImageFitter(const FitTask& task) : fitted_(task.fitted), slot_(fitted_.slot()) {}

  bool needsRows() const override { return true; }

  void read(Cells& cells) override {
    if (cells[0].kind == CellKind::Array) {
      path_.clear();
      shape_ = readPixels(cells, pixels_);
      requireShape(shape_, asConfigured(sizes_.empty() ? shape_ : commonShape()));
    } else {
      path_ = pathIn(cells);
      shape_ = readImageShape(path_);
    }
  }

  void count() override {
    ++sizes_[{shape_.height, shape_.width}];
    channels_ = std::max(channels_, shape_.channels);
    if (path_.empty()) return countPixels(shape_);
    paths_.add(path_);
  }

  void finish() override {
    PictureShape shape = commonShape();
    if (const int side = std::max(shape.height, shape.width);
        side > kLongestDefaultSide && !paths_.items().empty()) {
      shape.height = std::max(1, shape.height * kLongestDefaultSide / side);
      shape.width = std::max(1, shape.width * kLongestDefaultSide / side);
    }
    shape = asConfigured(shape);
    for (const std::string& path : paths_.items()) countPicture(path, shape);

    moments_.resize(shape.channels);
    for (const Moments& channel : moments_) channel.addScaleTo(fitted_, slot_.scale());
    const ImageCrop crop = cropOf(slot_, shape);
    fitted_.set_size(crop.size());
    fitted_.set_channels(shape.channels);
    fitted_.set_height(crop.height());
    fitted_.set_width(crop.width());
    if (crop.height() == shape.height && crop.width() == shape.width) return;
    fitted_.add_extent(shape.height);
    fitted_.add_extent(shape.width);
  }

 private:
  PictureShape commonShape() const {
    const auto countOf = [](const auto& entry) { return entry.second; };
    const auto [height, width] = std::ranges::max_element(sizes_, {}, countOf)->first;
    return {channels_, height, width};
  }

  PictureShape asConfigured(const PictureShape& shape) const {
    return {slot_.has_channels() ? slot_.channels() : shape.channels,
            slot_.has_height() ? slot_.height() : shape.height,
            slot_.has_width() ? slot_.width() : shape.width};
  }

  void countPicture(const std::string& path, const PictureShape& shape) {
    pixels_.resize(sizeOf(shape));
    try {
      readImage(path, shape, pixels_);
    } catch (const Error&) {
      return;  // only its header is sound; the first pass reports it as a bad row
    }
    countPixels(shape);
  }

  void countPixels(const PictureShape& shape) {
    moments_.resize(shape.channels);
    auto pixel = pixels_.begin();
    for (Moments& channel : moments_) {
      for (int i = 0; i < shape.height * shape.width; ++i) channel.add(*pixel++);
    }
  }

  FittedSlot& fitted_;
  const SlotConfig& slot_;
  std::map<std::pair<int, int>, int64_t> sizes_;
  int channels_ = 0;
  Reservoir<std::string> paths_{kPicturesForStatistics};
  std::vector<Moments> moments_;
  // The row that was read last.
  std::string path_;
  PictureShape shape_;
  std::vector<float> pixels_;
};

class ImageEncoder final : public SlotEncoder {
 public:
  explicit ImageEncoder(const EncodeTask& task)
      : SlotEncoder(task.fitted, RowKind::Dense),
        fitted_(task.fitted),
        shape_(storedShape(fitted_)) {
    requireWhole(fitted_,
                 hasScales(fitted_, shape_.channels) && shape_.height > 0 && shape_.width > 0 &&
                     shape_.channels > 0 &&
                     int64_t{shape_.height} * shape_.width <= kLargestSlot / shape_.channels);
    if (fitted_.slot().has_augment()) {
      crop_ = inContext(describe(fitted_.slot()), [&] { return cropOf(fitted_.slot(), shape_); });
    }
    requireWhole(fitted_, fitted_.size() == (crop_ ? crop_->size() : sizeOf(shape_)));
  }

  std::optional<ImageCrop> crop() const override { return crop_; }

  void encode(Cells& cells, RowWriter& row) const override {
    std::vector<float>& pixels = row.floats;
    if (cells[0].kind == CellKind::Array) {
      requireShape(readPixels(cells, pixels), shape_);
    } else {
      pixels.resize(sizeOf(shape_));
      readImage(pathIn(cells), shape_, pixels);
    }
    auto pixel = pixels.begin();
    for (int channel = 0; channel < shape_.channels; ++channel) {
      const double offset = fitted_.offset(channel);
      const double factor = fitted_.factor(channel);
      for (int i = 0; i < shape_.height * shape_.width; ++i) {
        row.putFloat((*pixel++ - offset) * factor);
      }
    }
  }

 private:
  const FittedSlot& fitted_;
  PictureShape shape_;
  std::optional<ImageCrop> crop_;
};

}  // namespace

const SlotFamily kImageSlots = familyOf<ImageFitter, ImageEncoder>();

}  // namespace paddle
