#include "gserver/dataproviders/array_slot.h"

#include <algorithm>
#include <cmath>

#include "proto/data_config.pb.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr int64_t kMostInferredIds = 1 << 30;
constexpr int64_t kMostColourChannels = 4;

Scaling scalingOf(const ArrayConfig& config) {
  const Scaling scaling{config.mean(), 1 / config.std()};
  require(std::isfinite(float(scaling.mean)) && std::isnormal(float(scaling.factor)) &&
              scaling.factor > 0,
          "{}: mean is {} and std is {}; expected finite numbers, and std above 0", config.file(),
          config.mean(), config.std());
  return scaling;
}

bool isChannelsLast(const ArrayConfig& config, const Shape& shape, const DataLayer& layer) {
  if (config.has_channels_last()) {
    require(!config.channels_last() || shape.rank() == 4,
            "{}: channels_last needs an array of shape [N, H, W, C], and this is {}", config.file(),
            shape.toString());
    return config.channels_last();
  }
  if (shape.rank() != 4 || (shape[2] == layer.height && shape[3] == layer.width)) return false;
  if (shape[1] == layer.height && shape[2] == layer.width) return true;
  if (shape[1] <= kMostColourChannels || shape[3] > kMostColourChannels) return false;
  warnOnce(fmt::format("{}: taking shape {} as [N, H, W, C]; set channels_last to say which it is",
                       config.file(), shape.toString()));
  return true;
}

/// The height and width of an array of images.
std::optional<std::pair<int64_t, int64_t>> imageSides(const Shape& shape, bool channelsLast) {
  if (shape.rank() == 3 || channelsLast) return std::pair(shape[1], shape[2]);
  if (shape.rank() == 4) return std::pair(shape[2], shape[3]);
  return std::nullopt;
}

void checkDenseShape(const std::string& file, const Shape& shape, bool channelsLast,
                     const DataLayer& layer) {
  require(shape.cols() == layer.size,
          "{}: shape {} has {} values for each sample, but data layer '{}' has size {}", file,
          shape.toString(), shape.cols(), layer.name, layer.size);
  const auto sides = imageSides(shape, channelsLast);
  // Three axes may also be [N, C, H * W].
  if (!sides || layer.height * layer.width == 0 ||
      (shape.rank() == 3 && layer.size != layer.height * layer.width)) {
    return;
  }
  require(*sides == std::pair(layer.height, layer.width),
          "{}: shape {} has images of {} x {}, but data layer '{}' has height {} and width {}",
          file, shape.toString(), sides->first, sides->second, layer.name, layer.height,
          layer.width);
}

/// An array without the axes of images may still have those of its layer.
ImageCrop cropOf(const ArrayConfig& config, const Shape& shape, bool channelsLast,
                 const DataLayer& layer) {
  auto sides = imageSides(shape, channelsLast);
  const int64_t pixels = layer.height * layer.width;
  const bool isFlat = !sides || (shape.rank() == 3 && shape[2] == pixels);
  if (isFlat && pixels > 0 && shape.cols() == layer.size) sides = {layer.height, layer.width};
  return inContext(config.file(), [&] {
    require(sides && shape.cols() > 0,
            "its shape is {}; expected images to augment, as [N, H, W] or with channels",
            shape.toString());
    const auto [height, width] = *sides;
    return ImageCrop(config.augment(), shape.cols() / (height * width), height, width);
  });
}

void checkCropShape(const std::string& file, const ImageCrop& crop, const DataLayer& layer) {
  require(
      crop.size() == layer.size &&
          (layer.height == 0 || (crop.height() == layer.height && crop.width() == layer.width)),
      "{}: its crops have size {}, height {} and width {}, but data layer '{}' has {}, {} and {}",
      file, crop.size(), crop.height(), crop.width(), layer.name, layer.size, layer.height,
      layer.width);
}

void checkFinite(const std::string& file, const StoredArray& array, Scaling scaling) {
  if (array.type().isIntegral()) return;
  std::vector<float> row(array.shape().cols());
  for (int64_t sample = 0; sample < array.shape().rows(); ++sample) {
    array.type().toFloats(array.row(sample), row, scaling);
    const size_t at = findNonFinite(row);
    if (at == row.size()) continue;
    fail("{}: sample {}, value {} (both from 0): found {}; expected a finite float32", file, sample,
         at, array.type().valueAt(array.row(sample), int64_t(at)));
  }
}

/// `advice` follows the message about a value that is no id.
Tensor idsOf(const std::string& file, const StoredArray& array, int64_t range,
             const std::string& advice) {
  Tensor tensor = Tensor::empty(cpu(), {array.shape().size()}, DType::Int64);
  const std::span ids = tensor.host<int64_t>();
  const int64_t length = array.shape().cols();
  int64_t place = 0;
  try {
    for (; place < std::ssize(ids); ++place) {
      ids[place] = toId(array.type().valueAt(array.row(place / length), place % length), range);
    }
  } catch (const Error& error) {
    fail("{}: sample {} (from 0): {}. {}", file, place / length, error.what(), advice);
  }
  return tensor;
}

bool holdsSequencesOfIds(const ArrayFile& file, const DataLayer& layer) {
  const Shape& shape = file.shape();
  return file.type().isIntegral() && shape.rank() == 2 && shape.cols() > 1 &&
         shape.cols() != layer.size && layer.size > 1 && layer.height == 0;
}

Argument rowsAsSequences(const Tensor& ids) {
  std::vector<int64_t> offsets(ids.rows() + 1);
  for (int64_t row = 0; row < ids.rows(); ++row) offsets[row + 1] = offsets[row] + ids.cols();
  return {.value = ids.reshaped({ids.size()}), .sequences = Ragged(offsets)};
}

Tensor keysOf(const ArrayConfig& config, ArrayFile file, const DataLayer& layer) {
  require(
      file.shape().cols() == 1 && file.type().isIntegral() && scalingOf(config) == Scaling{},
      "{}: data layer '{}' holds keys; expected one integer for each sample, and no mean or std",
      config.file(), layer.name);
  const StoredArray array = std::move(file).read(false);
  Tensor keys = Tensor::empty(cpu(), {array.shape().rows()}, DType::Int64);
  int64_t sample = 0;
  for (int64_t& key : keys.host<int64_t>()) key = array.type().integerAt(array.row(sample++), 0);
  return keys;
}

Tensor gatherRows(const Tensor& matrix, std::span<const int64_t> rows) {
  if (rows.empty()) return matrix.rowRange(0, 0);
  const auto isGap = [](int64_t row, int64_t next) { return next != row + 1; };
  if (std::ranges::adjacent_find(rows, isGap) == rows.end()) {
    return matrix.rowRange(rows.front(), rows.back() + 1);
  }
  Tensor result = Tensor::empty(cpu(), matrix.shape().withRows(std::ssize(rows)), matrix.type());
  const int64_t rowBytes = matrix.cols() * bytesOf(matrix.type());
  const auto* source = static_cast<const std::byte*>(matrix.address());
  auto* target = static_cast<std::byte*>(result.address());
  for (const int64_t row : rows) target = std::copy_n(source + row * rowBytes, rowBytes, target);
  return result;
}

}  // namespace

ArraySlot::ArraySlot(const ArrayConfig& config, const DataLayer& layer)
    : scaling_(scalingOf(config)), layer_(layer.name) {
  ArrayFile file(config.file());
  const Shape shape = file.shape();
  const bool channelsLast = isChannelsLast(config, shape, layer);
  samples_ = shape.rows();
  if (config.has_augment()) {
    crop_ = cropOf(config, shape, channelsLast, layer);
    checkCropShape(config.file(), *crop_, layer);
  }
  if (layer.holdsKeys) {
    ready_ = keysOf(config, std::move(file), layer);
    return;
  }
  if (shape.cols() == 1 && layer.size > 1 && !crop_) {
    const std::string reason =
        fmt::format("Data layer '{}' has size {}, so one value for each sample is an id",
                    layer.name, layer.size);
    require(scaling_ == Scaling{}, "{}: mean and std apply only to dense values. {}", config.file(),
            reason);
    ready_ = idsOf(config.file(), std::move(file).read(false), layer.size, reason);
    return;
  }
  if (holdsSequencesOfIds(file, layer) && scaling_ == Scaling{} && !crop_) {
    const std::string reason = fmt::format(
        "Shape {} has {} values for each sample, but data layer '{}' has size {}, so they are "
        "taken as a sequence of ids",
        shape.toString(), shape.cols(), layer.name, layer.size);
    ready_ = idsOf(config.file(), std::move(file).read(false), layer.size, reason).reshaped(shape);
    holdsSequences_ = true;
    return;
  }

  if (!crop_) checkDenseShape(config.file(), shape, channelsLast, layer);
  StoredArray array = std::move(file).read(channelsLast);
  checkFinite(config.file(), array, scaling_);
  if (array.type().isFloat32() && scaling_ == Scaling{} && !crop_) {
    ready_ = array.asFloats();
  } else {
    stored_ = std::move(array);
  }
}

Argument ArraySlot::gather(std::span<const int64_t> samples,
                           const std::optional<Random>& crops) const {
  if (holdsSequences_) return rowsAsSequences(gatherRows(ready_, samples));
  if (!stored_) return {gatherRows(ready_, samples)};
  const int64_t width = crop_ ? crop_->size() : stored_->shape().cols();
  Tensor rows = Tensor::empty(cpu(), {std::ssize(samples), width});
  const std::span values = rows.host<float>();
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::byte* sample = stored_->row(samples[i]);
    const auto read = [&](int64_t first, std::span<float> part) {
      stored_->type().toFloats(sample + first * stored_->type().bytes, part, scaling_);
    };
    const std::span row = values.subspan(i * width, width);
    if (crop_) {
      crop_->cut(read, crops ? std::optional(crops->fork(layer_).fork(samples[i])) : crops, row);
    } else {
      read(0, row);
    }
  }
  return {rows};
}

void inferShape(const ArrayConfig& config, DataLayer& layer) {
  ArrayFile file(config.file());
  const Shape shape = file.shape();
  if (config.has_augment()) {
    layer.size = shape.cols();
    const ImageCrop crop = cropOf(config, shape, isChannelsLast(config, shape, layer), layer);
    layer.size = crop.size();
    if (layer.height == 0)
      std::tie(layer.height, layer.width) = std::pair(crop.height(), crop.width());
    return;
  }
  if (shape.cols() == 1 && file.type().isIntegral() && scalingOf(config) == Scaling{}) {
    const Tensor ids =
        idsOf(config.file(), std::move(file).read(false), kMostInferredIds,
              fmt::format("To feed these as numbers, give data layer '{}' `size: 1`", layer.name));
    // A size of 1 would make them dense.
    layer.size = std::max<int64_t>(2, std::ranges::max(ids.host<int64_t>()) + 1);
    return;
  }
  layer.size = shape.cols();
  if (layer.height != 0 || layer.width != 0) return;
  if (const auto sides = imageSides(shape, isChannelsLast(config, shape, layer))) {
    std::tie(layer.height, layer.width) = *sides;
  }
}

}  // namespace paddle
