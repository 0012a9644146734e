#pragma once

#include <limits>
#include <memory>

#include "gserver/dataproviders/provider_type.h"
#include "gserver/dataproviders/sample_block.h"

namespace paddle {

/// One reading of a file, from its start.
class SampleFile {
 public:
  virtual ~SampleFile() = default;

  /// The next samples: at least one, and about `weight` in all. Null at the end, and ever after.
  virtual SharedBlock read(int64_t weight) = 0;
};

/// All that a provider of single samples has to write; `batchSamples` does the rest. It outlives
/// its files, which are used by one thread at a time.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  virtual std::vector<SlotType> slotTypes() const = 0;
  virtual int64_t fileCount() const = 0;
  virtual std::unique_ptr<SampleFile> open(int64_t file) = 0;
};

/// How a shuffled pass with a limited pool goes through its files.
enum class FileOrder {
  Mixed,     ///< each sample is the next of a random file
  Shuffled,  ///< one file after another
  Listed,
};

/// Sizes are sums of the samples' weights.
struct Batching {
  static constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

  int64_t batchSize = 1;
  /// Otherwise a sample that does not fit starts the next batch.
  bool mayOvershoot = true;
  bool shuffle = false;
  /// Shuffling draws from a pool that starts at the smaller of these and grows to `poolSize`.
  int64_t poolSize = kUnlimited;
  int64_t minPoolSize = kUnlimited;
  /// If not 0, a pool that has no other limit holds as much as the first so many files do.
  int64_t poolFiles = 0;
  /// The pool is topped up when it is empty, and before a batch if it holds less than this.
  int64_t refillBelow = kUnlimited;
  FileOrder fileOrder = FileOrder::Mixed;
  /// Read each file only once, and keep its samples. This never changes the batches.
  bool cache = false;
};

std::unique_ptr<BatchReader> batchSamples(std::unique_ptr<SampleSource> source,
                                          const Batching& batching);

}  // namespace paddle
