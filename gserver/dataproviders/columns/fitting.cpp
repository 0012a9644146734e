#include "gserver/dataproviders/columns/fitting.h"

#include <glog/logging.h>

#include <map>

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/fitted_file.h"
#include "gserver/dataproviders/columns/record_scan.h"
#include "gserver/dataproviders/columns/slot_list.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "gserver/dataproviders/columns/split.h"
#include "math/cpu/threads.h"
#include "parameter/stored_model.h"
#include "utils/logging.h"

namespace paddle {
namespace {

/// The rest of a model's config needs room too.
constexpr int64_t kMostFittedBytes = kLargestConfigBytes / 4 * 3;
constexpr int64_t kFewestCountedTokens = 1'000'000;
constexpr double kMostShuffleMegabytes = 1 << 20;

/// Among many values, such twins are more likely ids than slips.
void warnOfCaseTwins(const FittedSlot& fitted) {
  constexpr int kMostValues = 1000;
  const SlotConfig& slot = fitted.slot();
  if (slot.type() != "category" && slot.type() != "label") return;
  if (slot.has_lowercase() || fitted.token_size() > kMostValues) return;
  std::map<std::string, std::string_view> spellings;
  for (const std::string& token : fitted.token()) {
    const auto [first, isNew] = spellings.emplace(toLowerCase(token), token);
    if (isNew) continue;
    return warnOnce(fmt::format("{} keeps '{}' and '{}' apart; `lowercase` makes them one value",
                                describe(slot), first->second, token));
  }
}

void checkSettings(const DataConfig& data) {
  require(data.max_bad_rows() >= 0, "max_bad_rows is {}; expected 0 or more", data.max_bad_rows());
  require(data.shuffle_megabytes() > 0 && data.shuffle_megabytes() <= kMostShuffleMegabytes,
          "shuffle_megabytes is {}; expected a number above 0, up to {}", data.shuffle_megabytes(),
          kMostShuffleMegabytes);
  require(data.constant_slots().empty(), "constant_slots cannot be used with columns");
  checkValidation(data);
}

/// What there is to keep, and where it is from.
struct Earlier {
  FittedColumns fitted;
  std::string source;
  bool isFineTuning = false;
};

Earlier findEarlier(const DataConfig& data, const FitOptions& options) {
  if (!options.model.empty()) {
    if (auto fitted = readFittedColumns(options.model)) {
      return {std::move(*fitted), options.model, options.isFineTuning};
    }
    if (!data.has_fitted()) {
      warnOnce(fmt::format("{} holds no fitted columns, so they are fitted on the training data",
                           options.model.string()));
    }
  }
  if (!data.has_fitted()) return {};
  checkVersion(data.fitted());
  return {data.fitted(), "the config's `fitted`"};
}

/// Null if the slot is to be fitted anew.
const FittedSlot* whatToKeep(const SlotConfig& slot, const Earlier& earlier) {
  const FittedSlot* old = findSlot(earlier.fitted, slot.name());
  if (old && meanTheSame(old->slot(), slot)) return old;
  if (earlier.source.empty() || slot.type() == "weight" || slot.type() == "query") return nullptr;
  require(old || earlier.isFineTuning, "{} is not in {}; expected the config of that model",
          describe(slot), earlier.source);
  require(
      !old || (earlier.isFineTuning && !isInput(slot)),
      "{} is {{ {} }}, but in {} it is {{ {} }}; expected the same, or a new name to fit it anew",
      describe(slot), slot.ShortDebugString(), earlier.source,
      old ? old->slot().ShortDebugString() : "");
  LOG(INFO) << describe(slot) << (old ? " differs from that in " : " is not in ") << earlier.source
            << ", so it is fitted anew";
  return nullptr;
}

/// The slots that learn from the training rows.
class Fitters {
 public:
  explicit Fitters(DataConfig& data) : data_(data) {}

  void add(FittedSlot& fitted) {
    const SlotConfig& slot = fitted.slot();
    const std::string& owner = slot.has_vocabulary_of() ? slot.vocabulary_of() : slot.name();
    if (owner != slot.name() && !counts_.contains(owner)) return;  // a vocabulary that is kept
    const int64_t capacity = std::max(kFewestCountedTokens, 4 * slot.max_size());
    const FitTask task{fitted, counts_.try_emplace(owner, capacity).first->second, hasMarks(owner),
                       data_.extend_vocabulary()};
    auto fitter = inContext(describe(slot), [&] { return familyOf(slot).makeFitter(task); });
    slots_.push_back({&fitted, std::move(fitter), columns_.add(slot.column())});
  }

  void run() {
    if (std::ranges::any_of(slots_, [](const Slot& one) { return one.fitter->needsRows(); })) {
      readRows();
    }
    for (const Slot& slot : slots_) {
      inContext(describe(slot.fitted->slot()), [&] { slot.fitter->finish(); });
      warnOfCaseTwins(*slot.fitted);
    }
  }

 private:
  struct Slot {
    FittedSlot* fitted;
    std::unique_ptr<SlotFitter> fitter;
    std::vector<size_t> columns;
  };

  bool hasMarks(const std::string& owner) const {
    return std::ranges::any_of(data_.fitted().slot(), [&](const FittedSlot& one) {
      const SlotConfig& slot = one.slot();
      return (slot.start_token() || slot.end_token()) &&
             (slot.name() == owner || slot.vocabulary_of() == owner);
    });
  }

  /// Bad rows count against the limit here, and are reported by the first pass, which sees all.
  void readRows() {
    Split split(data_, columns_);
    BadRows badRows(data_.max_bad_rows());
    scanRecords(data_, inputFilesOf(data_, true), columns_, threadCount(), [&](RecordRun records) {
      return [&, run = std::move(records)] {
        std::vector<BadRow> found = run.badRows;
        for (const Record& record : run.records) {
          if (std::optional<BadRow> bad = count(record, split)) found.push_back(std::move(*bad));
        }
        std::ranges::stable_sort(found, {}, &BadRow::line);
        for (const BadRow& row : found) badRows.add(row);
        return true;
      };
    });
    if (trainingRows_ == 0) badRows.warn();
    require(trainingRows_ > 0, "the files have no row to train on{}",
            validationRows_ > 0 ? " beside those for validation" : "");
    require(validationRows_ > 0 || !hasSplit(data_),
            "the split leaves none of the {} rows for validation; expected a larger share",
            trainingRows_);
    data_.mutable_fitted()->set_training_rows(trainingRows_);
    data_.mutable_fitted()->set_validation_rows(validationRows_);
    LOG(INFO) << fmt::format(
        "Fitted the columns on {} training rows{}", trainingRows_,
        hasSplit(data_) ? fmt::format("; {} more are for validation", validationRows_) : "");
  }

  std::optional<BadRow> count(const Record& record, Split& split) {
    Cells cells(record);
    try {
      if (split.holdsOut(split.keyOf(cells))) {
        ++validationRows_;
        return std::nullopt;
      }
      for (const Slot& slot : slots_) slot.fitter->read(cells.in(slot.columns));
    } catch (const Error& error) {
      return cells.blame(error);
    }
    for (const Slot& slot : slots_) slot.fitter->count();
    ++trainingRows_;
    return std::nullopt;
  }

  DataConfig& data_;
  ColumnList columns_;
  std::map<std::string, TokenCounts> counts_;  // by the slot that owns them
  std::vector<Slot> slots_;
  int64_t trainingRows_ = 0;
  int64_t validationRows_ = 0;
};

/// In fine-tuning, classes are counted again, for their weights and to find new ones.
bool learnsMore(const SlotConfig& slot, const DataConfig& data) {
  return &familyOf(slot) == &kClassSlots ||
         (&familyOf(slot) == &kTokenSlots && data.extend_vocabulary());
}

void findTimeSplit(DataConfig& data) {
  if (!hasSplit(data) || !data.validation().has_by_time() || data.validation().has_since()) return;
  if (data.fitted().has_validation_since()) return;
  data.mutable_fitted()->set_validation_since(findValidationStart(data));
}

void noteFormat(DataConfig& data) {
  if (readsPictures(data)) return;
  try {
    const std::vector<InputFile> files = inputFilesOf(data, false);
    if (std::ranges::any_of(files, &InputFile::isStream)) return;
    const RecordReader reader(files, data.format());
    const Dialect& dialect = reader.dialect();
    FoundFormat& found = *data.mutable_fitted()->mutable_format();
    found.set_type(dialect.format);
    if (dialect.delimiter == 0) return;
    if (dialect.decimal != 0) found.set_decimal(std::string(1, dialect.decimal));
    if (!dialect.hasHeader && data.format().column().empty()) {
      found.set_width(int(reader.columns().size()));
    }
  } catch (const Error&) {
    // Slots that learn nothing can be loaded without their files. Training reports the fault.
  }
}

void finishSlots(FittedColumns& all) {
  for (FittedSlot& fitted : *all.mutable_slot()) {
    const SlotConfig& slot = fitted.slot();
    if (slot.has_vocabulary_of()) fitted.set_size(findSlot(all, slot.vocabulary_of())->size());
    if (weighsClasses(slot)) inContext(describe(slot), [&] { classWeights(fitted); });
  }
  if (int64_t(all.ByteSizeLong()) <= kMostFittedBytes) return;
  const auto largest = std::ranges::max_element(all.slot(), {}, &FittedSlot::ByteSizeLong);
  fail(
      "the vocabularies and statistics take {} MiB, and a model holds {}; most are of {}, which a "
      "smaller `max_size`, `hash` or `keys` would shrink",
      all.ByteSizeLong() >> 20, kMostFittedBytes >> 20, describe(largest->slot()));
}

}  // namespace

void fitColumns(DataConfig& data, const FitOptions& options) {
  if (options.maxBadRows) data.set_max_bad_rows(*options.maxBadRows);
  checkSettings(data);
  const Earlier earlier = findEarlier(data, options);
  const std::vector<SlotConfig> slots = completeSlots(data, earlier.fitted);

  FittedColumns& fitted = *data.mutable_fitted();
  fitted = earlier.isFineTuning ? FittedColumns() : earlier.fitted;
  fitted.set_version(kFittedVersion);
  fitted.clear_slot();
  std::vector<FittedSlot*> learning;
  for (const SlotConfig& slot : slots) {
    FittedSlot& one = *fitted.add_slot();
    const FittedSlot* kept = whatToKeep(slot, earlier);
    if (kept) one = *kept;
    *one.mutable_slot() = slot;
    if (!kept || (earlier.isFineTuning && learnsMore(slot, data))) learning.push_back(&one);
  }
  if (earlier.isFineTuning) {
    LOG(INFO) << "Keeping the statistics and vocabularies of " << earlier.source
              << (data.extend_vocabulary() ? ", and adding to the vocabularies" : "");
  }

  findTimeSplit(data);
  Fitters fitters(data);
  for (FittedSlot* slot : learning) fitters.add(*slot);
  fitters.run();
  if (earlier.source.empty() || earlier.isFineTuning) noteFormat(data);
  finishSlots(fitted);
}

}  // namespace paddle
