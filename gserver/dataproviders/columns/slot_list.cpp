#include "gserver/dataproviders/columns/slot_list.h"

#include <fnmatch.h>

#include <set>

#include "gserver/dataproviders/columns/fitted_file.h"
#include "gserver/dataproviders/columns/record_scan.h"
#include "gserver/dataproviders/columns/slot_types.h"

namespace paddle {
namespace {

constexpr int kMostSlots = 10'000;

bool isPattern(const std::string& column) { return column.find('*') != std::string::npos; }

std::string plainName(std::string_view column) { return toLowerCase(withoutSpaces(column)); }

/// Only the star is special.
bool matches(const std::string& pattern, const std::string& column) {
  std::string escaped;
  for (const char letter : plainName(pattern)) {
    if (letter == '?' || letter == '[' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return fnmatch(escaped.c_str(), plainName(column).c_str(), 0) == 0;
}

/// The first file's columns that neither a slot nor the split names outright.
std::vector<std::string> unnamedColumns(const DataConfig& data,
                                        const std::vector<SlotConfig>& slots) {
  const std::vector<std::string> all =
      RecordReader(inputFilesOf(data, true), data.format()).columns();
  std::set<size_t> named;
  for (const SlotConfig& slot : slots) {
    for (const std::string& name : slot.column()) {
      const std::optional<size_t> column = isPattern(name) ? std::nullopt : findColumn(all, name);
      if (column) named.insert(*column);
    }
  }
  for (const std::string& name : {data.validation().by_time(), data.validation().by_group()}) {
    const std::optional<size_t> column = name.empty() ? std::nullopt : findColumn(all, name);
    if (column) named.insert(*column);
  }
  std::vector<std::string> unnamed;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!named.contains(i)) unnamed.push_back(all[i]);
  }
  return unnamed;
}

SlotConfig withMatches(const SlotConfig& given, const std::vector<std::string>& columns) {
  SlotConfig slot = given;
  slot.clear_column();
  for (const std::string& name : given.column()) {
    if (!isPattern(name) || std::ranges::count(columns, name) > 0) {
      slot.add_column(name);
      continue;
    }
    const int before = slot.column_size();
    for (const std::string& column : columns) {
      if (matches(name, column)) slot.add_column(column);
    }
    require(slot.column_size() > before, "{}: '{}' matches no column that the other slots leave",
            describe(slot), name);
  }
  return completeSlot(slot);
}

void checkVocabularyOwner(const SlotConfig& slot, const std::vector<SlotConfig>& earlier) {
  const auto owner = std::ranges::find(earlier, slot.vocabulary_of(), &SlotConfig::name);
  require(owner != earlier.end() && &familyOf(*owner) == &kTokenSlots && !owner->has_hash() &&
              !owner->keys() && !owner->has_size() && !owner->has_vocabulary_of(),
          "{}: vocabulary_of is '{}'; expected an earlier slot with a vocabulary of its own",
          describe(slot), slot.vocabulary_of());
}

void addImpliedWeight(std::vector<SlotConfig>& slots) {
  const auto weighing = std::ranges::count_if(slots, weighsClasses);
  const auto weights = std::ranges::count(slots, "weight", &SlotConfig::type);
  require(weighing <= 1, "{} labels weigh their classes; expected at most one", weighing);
  require(weighing == 0 || weights <= 1,
          "a label weighs its classes, and there are {} weight slots; expected at most one",
          weights);
  if (weighing == 0 || weights > 0) return;
  SlotConfig& weight = slots.emplace_back();
  weight.set_name(kImpliedWeight);
  weight.set_type("weight");
}

}  // namespace

std::vector<SlotConfig> completeSlots(const DataConfig& data, const FittedColumns& earlier) {
  require(data.slot_size() > 0 && data.slot_size() <= kMostSlots,
          "the data has {} slots; expected 1 to {}", data.slot_size(), kMostSlots);
  std::vector<SlotConfig> slots;
  std::set<std::string> names;
  for (const SlotConfig& given : data.slot()) {
    SlotConfig slot = completeSlot(given);
    require(names.insert(slot.name()).second,
            "two slots are named '{}'; expected a `name` of its own for each", slot.name());
    if (slot.has_vocabulary_of()) checkVocabularyOwner(slot, slots);
    slots.push_back(std::move(slot));
  }

  std::optional<std::vector<std::string>> unnamed;
  for (SlotConfig& slot : slots) {
    if (std::ranges::none_of(slot.column(), isPattern)) continue;
    if (const FittedSlot* namesake = findSlot(earlier, slot.name())) {
      *slot.mutable_column() = namesake->slot().column();
    } else {
      if (!unnamed) unnamed = unnamedColumns(data, slots);
      slot = withMatches(slot, *unnamed);
    }
  }
  addImpliedWeight(slots);
  return slots;
}

}  // namespace paddle
