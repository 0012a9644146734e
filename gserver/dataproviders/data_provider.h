#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "gserver/argument.h"
#include "utils/random.h"

namespace paddle {

class DataConfig;
class ModelConfig;

struct Batch {
  /// One for each of the model's input names, on the CPU.
  Arguments slots;
  /// What reports and rate schedules count.
  int64_t size = 0;
};

/// A source of batches. The batches of a pass depend only on the seed and the pass's number.
class DataProvider {
 public:
  virtual ~DataProvider() = default;

  /// Begins a pass, giving up any that is under way.
  virtual void startPass(int pass) = 0;
  /// Nothing at the end of the pass.
  virtual std::optional<Batch> next() = 0;
  /// About how many samples a pass has, where that costs nothing to say. It may become known, or
  /// more exact, while a pass runs.
  virtual std::optional<int64_t> estimatedSamples() const { return std::nullopt; }
};

/// One of several disjoint parts of some data, which together are all of it.
struct DataShare {
  int index = 0;
  int count = 1;

  /// Files and batches are dealt out in turn.
  bool takes(int64_t number) const { return number % count == index; }
};

struct ProviderOptions {
  int64_t batchSize = 1;
  bool isTraining = true;
  /// The test job: rows keep their order, whatever the provider asks for.
  bool neverShuffle = false;
  Random random{1};
  /// Where encoded rows may be kept for later passes, unless the data names a folder. Empty: none.
  std::string cacheFolder;
  bool isReadOnce = false;
  /// The provider gives only this part, which may be empty. All parts need the same `random`.
  DataShare share;
  /// A folder of its own inside that of the caches, for one of several processes. Empty: none.
  std::string cacheSubfolder;
};

/// The provider for `data.type()`, checked against the completed `model` and loading ahead on a
/// thread of its own.
std::unique_ptr<DataProvider> makeDataProvider(const DataConfig& data, const ModelConfig& model,
                                               const ProviderOptions& options);

/// Whether only the Python host can make this provider.
bool needsPython(const DataConfig& data);

/// Whether its provider is one of those that are divided among trainers unasked.
bool isMadeToShare(const DataConfig& data);

/// Gives each data layer of a short config that has no size the shape of the file that feeds it.
void fillDataShapes(const DataConfig& data, ModelConfig& model);

}  // namespace paddle
