#include "gserver/dataproviders/multi_provider.h"

#include <algorithm>

#include "proto/data_config.pb.h"
#include "utils/error.h"

namespace paddle {
namespace {

struct Source {
  std::unique_ptr<Loader> loader;
  bool isMain;
};

class MultiProvider final : public DataProvider {
 public:
  MultiProvider(std::vector<Source> sources, bool isTraining)
      : sources_(std::move(sources)), isTraining_(isTraining) {}

  void startPass(int pass) override {
    for (const Source& source : sources_) source.loader->startPass(pass);
  }

  std::optional<Batch> next() override {
    Batch whole;
    for (size_t i = 0; i < sources_.size(); ++i) {
      const std::optional<Batch> part = isTraining_ ? nextForTraining(i) : nextForTest(i);
      if (!part) return std::nullopt;
      whole.slots.insert(whole.slots.end(), part->slots.begin(), part->slots.end());
      whole.size += part->size;
    }
    return whole.size > 0 ? std::optional(std::move(whole)) : std::nullopt;
  }

 private:
  std::optional<Batch> nextForTraining(size_t index) {
    const auto& [loader, isMain] = sources_[index];
    std::optional<Batch> batch = loader->next();
    if (batch || isMain) return batch;
    loader->restartPass();
    batch = loader->next();
    require(batch.has_value(), "data source {} is not main data, and has no samples to repeat",
            index + 1);
    return batch;
  }

  Batch nextForTest(size_t index) {
    Loader& loader = *sources_[index].loader;
    std::optional<Batch> batch = loader.next();
    return batch ? std::move(*batch) : Batch{loader.emptySlots()};
  }

  std::vector<Source> sources_;
  bool isTraining_;
};

int64_t ratioOf(const DataConfig& source) {
  return source.has_data_ratio() ? source.data_ratio() : 1;
}

/// How much of a batch each source gives.
std::vector<int64_t> sharesOf(const DataConfig& data, int64_t batchSize) {
  int64_t total = 0;
  for (const DataConfig& source : data.sub_data_configs()) {
    require(ratioOf(source) > 0, "a source's data_ratio is {}; expected at least 1",
            ratioOf(source));
    total += ratioOf(source);
  }
  std::vector<int64_t> shares;
  for (const DataConfig& source : data.sub_data_configs()) {
    const int64_t ratio = ratioOf(source);
    shares.push_back(batchSize * ratio / total);
    require(shares.back() > 0,
            "source {} has data_ratio {} of {}, so it gets no sample of a batch of {}; expected a "
            "batch_size of at least {}",
            shares.size(), ratio, total, batchSize, (total + ratio - 1) / ratio);
  }
  return shares;
}

}  // namespace

std::unique_ptr<DataProvider> makeMultiProvider(const DataConfig& data,
                                                const ProviderOptions& options,
                                                const SourceMaker& makeSource) {
  require(std::ranges::any_of(data.sub_data_configs(), &DataConfig::is_main_data),
          "no source has is_main_data set; expected at least one, whose end is that of a pass");
  const std::vector<int64_t> shares = sharesOf(data, options.batchSize);
  std::vector<Source> sources;
  for (int i = 0; i < data.sub_data_configs_size(); ++i) {
    DataConfig own = data.sub_data_configs(i);
    const bool isMain = own.is_main_data();
    own.clear_data_ratio();
    own.clear_is_main_data();
    ProviderOptions ownOptions = options;
    ownOptions.batchSize = shares[i];
    ownOptions.random = options.random.fork("source").fork(i);
    sources.push_back({makeSource(i, own, ownOptions), isMain});
  }
  return std::make_unique<MultiProvider>(std::move(sources), options.isTraining);
}

}  // namespace paddle
