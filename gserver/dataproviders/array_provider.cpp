// The provider type "arrays": an IDX or NumPy file for each input, held in memory.

#include <algorithm>
#include <map>
#include <numeric>

#include "gserver/dataproviders/array_slot.h"
#include "gserver/dataproviders/provider_type.h"
#include "proto/data_config.pb.h"

namespace paddle {
namespace {

/// The array of each input, in the same order.
std::vector<const ArrayConfig*> arraysFor(const DataConfig& data,
                                          const std::vector<DataLayer>& inputs) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &DataLayer::name);
  std::map<std::string, const ArrayConfig*> byLayer;
  for (const ArrayConfig& array : data.array()) {
    require(!array.file().empty(), "the array for layer '{}' has no `file`", array.layer());
    require(!array.layer().empty(), "the array {} has no `layer` to feed", array.file());
    if (std::ranges::count(names, array.layer()) == 0) {
      fail("the array {} feeds an {}", array.file(),
           unknownName("input layer", array.layer(), names));
    }
    const auto [entry, isNew] = byLayer.emplace(array.layer(), &array);
    require(isNew, "data layer '{}' has two arrays, {} and {}; expected one", array.layer(),
            entry->second->file(), array.file());
  }

  std::vector<const ArrayConfig*> arrays;
  for (const std::string& name : names) {
    require(byLayer.contains(name), "no array feeds data layer '{}'", name);
    arrays.push_back(byLayer[name]);
  }
  return arrays;
}

class ArrayReader final : public BatchReader {
 public:
  ArrayReader(const DataConfig& data, const std::vector<DataLayer>& inputs,
              const ProviderOptions& options)
      : batchSize_(options.batchSize),
        isTraining_(options.isTraining),
        share_(options.share),
        shuffle_(shouldShuffle(data.has_shuffle() ? std::optional(data.shuffle()) : std::nullopt,
                               options)) {
    const std::vector<const ArrayConfig*> arrays = arraysFor(data, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      slots_.emplace_back(*arrays[i], inputs[i]);
      require(slots_[i].samples() == slots_[0].samples(),
              "{} has {} samples, but {} has {}; expected as many in each", arrays[i]->file(),
              slots_[i].samples(), arrays[0]->file(), slots_[0].samples());
    }
  }

  void readPass(const Random& random, BatchSink& sink) override {
    const std::vector<int64_t> order = sampleOrder(random);
    const auto crops = isTraining_ ? std::optional(random.fork("crops")) : std::nullopt;
    std::span rest(order);
    for (int64_t batch = 0; !rest.empty() && !sink.isClosed(); ++batch) {
      const int64_t size = std::min(batchSize_, std::ssize(rest));
      if (share_.takes(batch)) sink.put({gather(rest.first(size), crops), size});
      rest = rest.subspan(size);
    }
  }

  Arguments emptySlots() const override { return gather({}, std::nullopt); }

 private:
  Arguments gather(std::span<const int64_t> samples, const std::optional<Random>& crops) const {
    Arguments gathered;
    for (const ArraySlot& slot : slots_) gathered.push_back(slot.gather(samples, crops));
    return gathered;
  }

  std::vector<int64_t> sampleOrder(const Random& random) const {
    if (shuffle_) return random.permutation(slots_[0].samples());
    std::vector<int64_t> order(slots_[0].samples());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  int64_t batchSize_;
  bool isTraining_;
  DataShare share_;
  bool shuffle_;
  std::vector<ArraySlot> slots_;
};

std::unique_ptr<BatchReader> makeArrayReader(const DataConfig& data,
                                             const std::vector<DataLayer>& inputs,
                                             const ProviderOptions& options) {
  return std::make_unique<ArrayReader>(data, inputs, options);
}

void fillShapes(const DataConfig& data, std::vector<DataLayer>& inputs) {
  const std::vector<const ArrayConfig*> arrays = arraysFor(data, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].size == 0 && !inputs[i].holdsKeys) inferShape(*arrays[i], inputs[i]);
  }
}

const bool kArraysRegistered = providerTypes().add("arrays", {.make = makeArrayReader,
                                                              .fields = {"array", "shuffle"},
                                                              .fillShapes = fillShapes,
                                                              .takesItsShare = true});

}  // namespace
}  // namespace paddle
