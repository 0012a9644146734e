#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gserver/dataproviders/data_provider.h"
#include "utils/registry.h"

namespace paddle {

/// A data layer, as its provider sees it. What the config leaves out is 0.
struct DataLayer {
  std::string name;
  int64_t size = 0;
  int64_t height = 0;
  int64_t width = 0;
  bool holdsKeys = false;  ///< then it has no size
};

/// Where the batches of one pass go.
class BatchSink {
 public:
  virtual ~BatchSink() = default;

  /// Waits while the consumer is far behind.
  virtual void put(Batch batch) = 0;
  /// The pass has been given up: return soon. Anything put from now on is dropped.
  virtual bool isClosed() const = 0;
};

/// What a provider type implements. Passes are read one at a time, on a loader thread.
class BatchReader {
 public:
  virtual ~BatchReader() = default;

  /// `random` belongs to this pass, and is the only thing that may make it differ from another.
  virtual void readPass(const Random& random, BatchSink& sink) = 0;
  /// Slots of the same kinds as those of its batches, with no rows.
  virtual Arguments emptySlots() const = 0;
  /// As DataProvider's. It is called on another thread than `readPass`.
  virtual std::optional<int64_t> estimatedSamples() const { return std::nullopt; }
};

struct ProviderType {
  /// The reader's batches have a slot for each of `inputs`.
  std::function<std::unique_ptr<BatchReader>(
      const DataConfig& data, const std::vector<DataLayer>& inputs, const ProviderOptions& options)>
      make;
  /// The DataConfig fields that it reads. Setting another brings a warning.
  std::vector<std::string> fields;
  /// Optional: gives the inputs that have no size the shape of their data.
  std::function<void(const DataConfig& data, std::vector<DataLayer>& inputs)> fillShapes;
  /// Its reader heeds `options.share`. Any other is given some of the files, or loses some batches.
  bool takesItsShare = false;
};

Registry<ProviderType>& providerTypes();

/// `wish` is the provider's own setting, if it has one.
inline bool shouldShuffle(std::optional<bool> wish, const ProviderOptions& options) {
  return !options.neverShuffle && wish.value_or(options.isTraining);
}

}  // namespace paddle
