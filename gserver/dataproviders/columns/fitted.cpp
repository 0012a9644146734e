#include "gserver/dataproviders/columns/fitted.h"

#include <cmath>

#include "gserver/dataproviders/columns/fitted_file.h"
#include "gserver/dataproviders/columns/fitting.h"
#include "gserver/dataproviders/columns/moments.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "parameter/state_file.h"
#include "parameter/stored_model.h"
#include "proto/trainer_config.pb.h"

namespace paddle {
namespace fs = std::filesystem;
namespace {

constexpr EntryFormat kFittedFormat = {"PADCOLMN", 1, "file of fitted columns", false};
constexpr const char* kFittedEntry = "fitted";

std::string meaningOf(SlotConfig slot) {
  if (slot.column_size() == 1) slot.clear_column();
  for (std::string& column : *slot.mutable_column()) column = toLowerCase(withoutSpaces(column));
  slot.clear_min_count();
  slot.clear_max_size();
  slot.clear_max_length();
  slot.clear_class_weight();
  slot.clear_balance();
  slot.clear_keep_negatives();
  slot.clear_sequences();
  // Of an augmentation, only the crop's size decides what the network reads.
  slot.mutable_augment()->clear_padding();
  slot.mutable_augment()->clear_flip();
  return slot.SerializeAsString();
}

std::string encodingOfSlot(FittedSlot fitted) {
  fitted.clear_slot();
  fitted.clear_count();
  return fitted.SerializeAsString();
}

}  // namespace

const FittedSlot* findSlot(const FittedColumns& fitted, std::string_view name) {
  for (const FittedSlot& one : fitted.slot()) {
    if (one.slot().name() == name) return &one;
  }
  return nullptr;
}

const FittedSlot* findFittedSlot(const DataConfig& data, std::string_view layer) {
  if (data.has_fitted()) checkVersion(data.fitted());
  return findSlot(data.fitted(), layer);
}

bool isAnswer(const FittedSlot& slot) {
  const std::string& type = slot.slot().type();
  return !isInput(slot.slot()) && type != "weight" && type != "query";
}

std::vector<std::string> namesOfIds(const DataConfig& data, std::string_view layer) {
  const FittedSlot* fitted = findFittedSlot(data, layer);
  if (fitted && fitted->slot().has_vocabulary_of()) {
    fitted = findFittedSlot(data, fitted->slot().vocabulary_of());
  }
  if (!fitted) return {};
  return {fitted->token().begin(), fitted->token().end()};
}

std::string tokenSeparator(const FittedSlot& slot) {
  if (slot.slot().has_separator()) return slot.slot().separator();
  if (slot.slot().type() == "characters") return "";
  return slot.slot().type() == "list" ? "," : " ";
}

double targetValue(const FittedSlot& slot, int index, double output) {
  requireWhole(slot, hasScales(slot, slot.size()) && index < slot.size());
  const double value = output / slot.factor(index) + slot.offset(index);
  return slot.slot().log() ? std::copysign(std::expm1(std::abs(value)), value) : value;
}

bool meanTheSame(const SlotConfig& one, const SlotConfig& other) {
  return meaningOf(one) == meaningOf(other);
}

void checkVersion(const FittedColumns& fitted) {
  require(fitted.version() == kFittedVersion,
          "the fitted columns are of version {}; this program reads version {}", fitted.version(),
          kFittedVersion);
}

void saveFittedColumns(const DataConfig& data, const fs::path& folder) {
  if (!data.has_fitted()) return;
  StateWriter file(folder / kFittedFile, kFittedFormat);
  file.writeText(kFittedEntry, data.fitted().SerializeAsString());
  file.close();
}

std::optional<FittedColumns> readFittedColumns(const fs::path& model) {
  std::error_code absent;
  FittedColumns fitted;
  if (fs::exists(model / kFittedFile, absent)) {
    const StateReader file(model / kFittedFile, kFittedFormat);
    require(fitted.ParseFromString(file.readText(kFittedEntry)), "{} is damaged",
            file.path().string());
  } else {
    const auto stored = StoredModel::open(model);
    if (!stored->config() || !stored->config()->data_config().has_fitted()) return std::nullopt;
    fitted = stored->config()->data_config().fitted();
  }
  inContext(model.string(), [&] { checkVersion(fitted); });
  return fitted;
}

void requireSameColumns(const DataConfig& data, const fs::path& model) {
  if (!data.has_fitted()) return;
  const FittedColumns others = readFittedColumns(model).value_or(FittedColumns());
  for (const FittedSlot& other : others.slot()) {
    const FittedSlot* own = findSlot(data.fitted(), other.slot().name());
    require(!own || encodingOfSlot(*own) == encodingOfSlot(other),
            "{}: its {} was fitted on other data than that of this job's first model; test it in a "
            "job of its own",
            model.string(), describe(other.slot()));
  }
}

}  // namespace paddle
