#pragma once

#include <optional>
#include <span>

#include "gserver/argument.h"
#include "gserver/dataproviders/array_file.h"
#include "gserver/dataproviders/image_crop.h"
#include "gserver/dataproviders/provider_type.h"

namespace paddle {

class ArrayConfig;

/// An array that has been read and checked for one data layer. With one value for each sample and
/// a layer whose size is above 1 it is ids; for a layer of keys it is those. A matrix of integers
/// that is not as wide as its layer has a sequence of ids in each row. Any other is dense.
class ArraySlot {
 public:
  ArraySlot(const ArrayConfig& config, const DataLayer& layer);

  int64_t samples() const { return samples_; }
  /// The rows of these samples, as a batch holds them. With the pass's `crops`, images are cut at
  /// random.
  Argument gather(std::span<const int64_t> samples, const std::optional<Random>& crops = {}) const;

 private:
  int64_t samples_;
  bool holdsSequences_ = false;
  /// One of the two: values that need no conversion, or ones that are converted batch by batch.
  Tensor ready_;
  std::optional<StoredArray> stored_;
  Scaling scaling_;
  std::string layer_;
  std::optional<ImageCrop> crop_;
};

/// Gives `layer`, which has no size, that of the array; and its height and width, if it is images.
void inferShape(const ArrayConfig& config, DataLayer& layer);

}  // namespace paddle
