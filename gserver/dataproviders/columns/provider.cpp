// The provider of type "columns". In a pass, the rows of one side of the split are thinned out,
// joined by query, shuffled and cut into batches. None of that depends on where the rows came from.

#include <atomic>
#include <cmath>
#include <set>

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/columns.h"
#include "gserver/dataproviders/columns/encoded_files.h"
#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/shuffle_buffer.h"
#include "gserver/dataproviders/loader.h"
#include "gserver/dataproviders/model_inputs.h"
#include "utils/logging.h"

namespace paddle {
namespace {

const SlotConfig* findSequenceQuery(const DataConfig& data) {
  for (const FittedSlot& fitted : data.fitted().slot()) {
    if (fitted.slot().sequences()) return &fitted.slot();
  }
  return nullptr;
}

/// The inputs, and after them the query that makes sequences, if the network does not read it.
std::vector<std::string> layersToEncode(const DataConfig& data,
                                        const std::vector<DataLayer>& inputs) {
  std::vector<std::string> layers(inputs.size());
  std::ranges::transform(inputs, layers.begin(), &DataLayer::name);
  const SlotConfig* query = findSequenceQuery(data);
  if (query && std::ranges::count(layers, query->name()) == 0) layers.push_back(query->name());
  return layers;
}

struct BatchPlan {
  int64_t batchSize;
  size_t inputs;
  bool asSequences;
  /// In training: what each class weighs, and the slot that this multiplies.
  std::vector<float> classWeights;
  size_t weightSlot = 0;
};

class Batcher {
 public:
  Batcher(const BatchPlan& plan, const RowEncoder& encoder, const std::optional<Random>& crops = {})
      : plan_(plan), unpacker_(encoder.unpacker(plan.asSequences, crops)) {}

  void add(PackedRows sample, BatchSink& sink) {
    unpacker_.addSample(sample);
    while (!plan_.classWeights.empty() && !sample.empty()) {
      weights_.push_back(plan_.classWeights[takeRow(sample)[kRowClass]]);
    }
    if (unpacker_.samples() == plan_.batchSize) flush(sink);
  }

  void flush(BatchSink& sink) {
    if (unpacker_.samples() > 0) sink.put(finish());
  }

  Batch finish() {
    SampleBlock block = unpacker_.finish(/*willBeJoined=*/false);
    block.columns.resize(plan_.inputs);
    if (!weights_.empty()) {
      const std::span column = block.columns[plan_.weightSlot].rows.host<float>();
      std::ranges::transform(column, weights_, column.begin(), std::multiplies());
      weights_.clear();
    }
    return {toArguments(block), block.samples()};
  }

 private:
  const BatchPlan& plan_;
  RowUnpacker unpacker_;
  std::vector<float> weights_;
};

/// Notices a file that is sorted by its label, which a full buffer cannot undo.
class OrderWatch {
 public:
  explicit OrderWatch(const FittedSlot* label) : label_(label) {}

  void see(uint32_t id) {
    ++rows_;
    changes_ += std::exchange(last_, id) != id ? 1 : 0;
  }

  void warnIfSorted() {
    constexpr double kFewestChangesToTell = 100;
    constexpr double kSuspectShare = 0.05;
    const FittedSlot* label = std::exchange(label_, nullptr);
    if (!label || label->count().empty()) return;
    double total = 0;
    double squares = 0;
    for (const int64_t count : label->count()) {
      total += double(count);
      squares += double(count) * double(count);
    }
    const double byChance = rows_ * (1 - squares / (total * total));
    if (byChance < kFewestChangesToTell || changes_ > kSuspectShare * byChance) return;
    warnOnce(
        fmt::format("the training rows seem sorted by '{}' and do not fit the shuffle buffer; "
                    "raise shuffle_megabytes, or shuffle the file",
                    label->slot().name()));
  }

 private:
  const FittedSlot* label_;
  uint32_t last_ = 0;
  double rows_ = 0;
  double changes_ = 0;
};

/// Joins neighbouring rows of one query into a sample.
class QueryJoiner {
 public:
  void add(PackedRows row, const auto& give) {
    if (!rows_.empty() && rows_[kRowQuery] != row[kRowQuery]) flush(give);
    rows_.insert(rows_.end(), row.begin(), row.end());
  }

  void flush(const auto& give) {
    if (!rows_.empty()) give(rows_);
    rows_.clear();
  }

 private:
  Words rows_;
};

class ColumnReader final : public BatchReader {
 public:
  ColumnReader(DataConfig data, const std::vector<DataLayer>& inputs,
               const ProviderOptions& options, bool takesHeldOut)
      : data_(std::move(data)),
        isTraining_(options.isTraining),
        takesHeldOut_(takesHeldOut),
        shuffles_(!takesHeldOut &&
                  shouldShuffle(data_.has_shuffle() ? std::optional(data_.shuffle()) : std::nullopt,
                                options)),
        files_(data_, layersToEncode(data_, inputs), options, /*isOwner=*/!takesHeldOut),
        shareOfSamples_(files_.isShareOfFiles() ? DataShare() : options.share),
        plan_{options.batchSize, inputs.size(), findSequenceQuery(data_) != nullptr} {
    if (options.isTraining) planWeights(inputs);
    if (!data_.for_test() && !plan_.asSequences && keptNegatives_ == 1) {
      estimate_ = takesHeldOut ? data_.fitted().validation_rows() : data_.fitted().training_rows();
      estimate_ = estimate_ / options.share.count;
    }
    isEstimateFirm_ = estimate_ > 0;
  }

  void readPass(const Random& random, BatchSink& sink) override {
    Batcher batcher(plan_, files_.encoder(),
                    isTraining_ ? std::optional(random.fork("crops")) : std::nullopt);
    const auto batch = [&](PackedRows sample) {
      if (!sink.isClosed()) batcher.add(sample, sink);
    };
    ShuffleBuffer buffer(data_.shuffle_megabytes() * (1 << 20), random.fork("shuffle"), batch);
    OrderWatch order(files_.encoder().label());
    const bool hasEnded = readSamples(random.fork("negatives"), sink, [&](PackedRows sample) {
      if (!shuffles_) return batch(sample);
      order.see(sample[kRowClass]);
      buffer.add(sample);
      if (buffer.hasOverflowed()) order.warnIfSorted();
    });
    if (!hasEnded) return;
    buffer.flush();
    batcher.flush(sink);
  }

  Arguments emptySlots() const override { return Batcher(plan_, files_.encoder()).finish().slots; }

  std::optional<int64_t> estimatedSamples() const override {
    const int64_t estimate = estimate_;
    return estimate > 0 ? std::optional(estimate) : std::nullopt;
  }

 private:
  void planWeights(const std::vector<DataLayer>& inputs) {
    const FittedSlot* label = files_.encoder().label();
    if (!label || !weighsClasses(label->slot())) return;
    const auto weight = std::ranges::find_if(inputs, [&](const DataLayer& input) {
      return findFittedSlot(data_, input.name)->slot().type() == "weight";
    });
    require(weight != inputs.end(), "{} weighs its classes, but no cost takes a weight",
            describe(label->slot()));
    plan_.classWeights = classWeights(*label);
    plan_.weightSlot = weight - inputs.begin();
    keptNegatives_ = label->slot().keep_negatives();
  }

  bool readSamples(const Random& random, const BatchSink& sink, const auto& take) {
    int64_t found = 0;
    int64_t samples = 0;
    uint64_t negatives = 0;
    const auto give = [&](PackedRows sample) {
      if (!shareOfSamples_.takes(found++ / plan_.batchSize)) return;
      ++samples;
      take(sample);
    };
    const auto isKept = [&](PackedRows row) {
      return (row[kRowIsHeldOut] != 0) == takesHeldOut_ &&
             (keptNegatives_ == 1 || row[kRowClass] != 0 ||
              random.uniform(negatives++) < keptNegatives_);
    };
    QueryJoiner queries;
    const bool hasEnded = files_.read([&](PackedRows rows, std::optional<double> progress) {
      while (!rows.empty()) {
        const PackedRows row = takeRow(rows);
        if (!isKept(row)) continue;
        plan_.asSequences ? queries.add(row, give) : give(row);
      }
      if (!isEstimateFirm_ && progress > 0) estimate_ = std::llround(double(samples) / *progress);
      return !sink.isClosed();
    });
    if (!hasEnded) return false;
    queries.flush(give);
    require(found > 0 || files_.isShareOfFiles(), "{}",
            takesHeldOut_ ? "the split leaves no row for validation; expected a larger share"
                          : "the files have no row to use");
    estimate_ = samples;
    isEstimateFirm_ = true;
    return true;
  }

  DataConfig data_;
  bool isTraining_;
  bool takesHeldOut_;
  bool shuffles_;
  EncodedFiles files_;
  DataShare shareOfSamples_;
  BatchPlan plan_;
  double keptNegatives_ = 1;
  std::atomic<int64_t> estimate_ = 0;
  bool isEstimateFirm_ = false;
};

const bool kProviderRegistered = providerTypes().add(
    "columns",
    {.make =
         [](const DataConfig& data, const std::vector<DataLayer>& inputs,
            const ProviderOptions& options) {
           return std::make_unique<ColumnReader>(data, inputs, options, /*takesHeldOut=*/false);
         },
     .fields = {"files", "file_names", "slot", "format", "validation", "max_bad_rows", "shuffle",
                "shuffle_megabytes", "cache", "cache_dir", "extend_vocabulary", "fitted"},
     .takesItsShare = true});

FoundFormat formatOfTraining(const FittedColumns& fitted) {
  std::set<std::string> inputs;
  std::set<std::string> answers;
  for (const FittedSlot& one : fitted.slot()) {
    const SlotConfig& slot = one.slot();
    (isInput(slot) ? inputs : answers).insert(slot.column().begin(), slot.column().end());
  }
  FoundFormat found = fitted.format();
  found.mutable_input()->Assign(inputs.begin(), inputs.end());
  found.mutable_answer()->Assign(answers.begin(), answers.end());
  return found;
}

}  // namespace

bool usesColumns(const DataConfig& data) {
  return data.type() == "columns" || (data.type().empty() && data.slot_size() > 0);
}

bool hasValidation(const DataConfig& training) {
  return usesColumns(training) && training.has_validation();
}

std::unique_ptr<DataProvider> makeValidationProvider(const DataConfig& training,
                                                     const ModelConfig& model,
                                                     ProviderOptions options) {
  options.isTraining = false;
  if (hasSplit(training)) {
    auto reader = std::make_unique<ColumnReader>(training, inputsByNetwork(model).front(), options,
                                                 /*takesHeldOut=*/true);
    return makeLoader(std::move(reader), {}, options.random);
  }
  DataConfig files;
  *files.mutable_file_names() = training.validation().file_names();
  files.set_max_bad_rows(training.max_bad_rows());
  return makeDataProvider(completeTestData(training, files), model, options);
}

DataConfig completeTestData(const DataConfig& training, DataConfig test) {
  inheritCrops(training, test);
  const bool onlyNamesFiles = test.type().empty() && test.array().empty();
  if (!usesColumns(training) || !(onlyNamesFiles || usesColumns(test))) return test;
  test.set_for_test(true);
  *test.mutable_slot() = training.slot();
  *test.mutable_fitted() = training.fitted();
  test.clear_validation();
  if (!test.has_format()) *test.mutable_format() = training.format();
  *test.mutable_format()->mutable_training() = formatOfTraining(training.fitted());
  if (!test.has_cache() && training.has_cache()) test.set_cache(training.cache());
  if (!test.has_cache_dir()) test.set_cache_dir(training.cache_dir());
  return test;
}

}  // namespace paddle
