#include "gserver/dataproviders/columns/slot_types.h"

#include <cmath>
#include <sstream>

#include "utils/logging.h"
#include "utils/registry.h"

namespace paddle {
namespace {

constexpr int kLongestNgram = 8;
constexpr int kMostBuckets = 10'000;
constexpr int kLongestSide = 4096;
constexpr int64_t kLargestVocabulary = 2'000'000;

struct TypeEntry {
  const SlotFamily* family;
  /// The SlotConfig fields that it reads, between spaces.
  std::string fields;
  const char* defaultColumn = nullptr;
  bool takesOneColumn = false;
};

Registry<TypeEntry> makeTypes() {
  const std::string edits = " until zero_digits shape lowercase prefix suffix ";
  const std::string ids = " min_count max_size vocabulary_of hash ";
  const std::string values = edits + ids + "keys bag ";
  const std::string text = values + "ngrams max_length start_token end_token ";
  const std::string weights = " class_weight balance keep_negatives ";
  Registry<TypeEntry> types("slot type");
  types.add("numbers", {&kNumberSlots, "log scale missing mark_missing height width"});
  types.add("category", {&kTokenSlots, values});
  types.add("cross", {&kTokenSlots, values});
  types.add("list", {&kTokenSlots, text + "separator"});
  types.add("words", {&kTokenSlots, text + "separator", "text"});
  types.add("characters", {&kTokenSlots, text, "text"});
  types.add("features", {&kTokenSlots, ids + "namespaces size", "features"});
  types.add("image", {&kImageSlots, "height width channels scale augment", "image", true});
  types.add("label", {&kClassSlots, edits + weights + "classes positive max_size", "label", true});
  types.add("binary", {&kClassSlots, weights + "size", "label", true});
  types.add("labels", {&kClassSlots, edits + "classes separator max_size", "label", true});
  types.add("tags", {&kClassSlots, edits + "classes separator max_size max_length", "tag", true});
  types.add("target", {&kNumberSlots, "log scale", "label"});
  types.add("weight", {&kWeightSlots, "", "weight", true});
  types.add("query", {&kQuerySlots, "sequences", "qid", true});
  return types;
}

const TypeEntry& entryOf(const SlotConfig& slot) {
  static const Registry<TypeEntry> kTypes = makeTypes();
  return kTypes.get(slot.type());
}

bool isBucketed(const SlotConfig& slot) {
  return slot.type() == "numbers" && (slot.has_buckets() || slot.boundary_size() > 0);
}

std::vector<std::string> fieldsReadBy(const SlotConfig& slot) {
  std::istringstream words(isBucketed(slot) ? "buckets boundary bag" : entryOf(slot).fields);
  std::vector<std::string> fields{"name", "type", "column"};
  for (std::string word; words >> word;) fields.push_back(word);
  if (slot.has_hash() || slot.keys() || slot.has_size() || slot.has_vocabulary_of()) {
    std::erase(fields, "min_count");
    std::erase(fields, "max_size");
  }
  return fields;
}

void dropUnreadFields(SlotConfig& slot) {
  const std::vector<std::string> read = fieldsReadBy(slot);
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  SlotConfig::GetReflection()->ListFields(slot, &fields);
  for (const auto* field : fields) {
    if (std::ranges::count(read, field->name()) > 0) continue;
    warnOnce(fmt::format("{}: `{}` has no effect on this slot of type '{}'", describe(slot),
                         field->name(), slot.type()));
    SlotConfig::GetReflection()->ClearField(&slot, field);
  }
}

void checkRange(const char* field, bool isGiven, int64_t value, int64_t least, int64_t most) {
  require(!isGiven || (value >= least && value <= most), "{} is {}; expected {} to {}", field,
          value, least, most);
}

void checkChoice(const char* field, const std::string& value,
                 const std::vector<std::string>& known) {
  if (!value.empty() && std::ranges::count(known, value) == 0) {
    throw Error(unknownName(field, value, known));
  }
}

void checkNumbers(const SlotConfig& slot) {
  checkChoice("scale", slot.scale(), {"standard", "range", "none"});
  checkChoice("rule for `missing`", slot.missing(), {"mean", "zero", "error"});
  checkRange("buckets", slot.has_buckets(), slot.buckets(), 2, kMostBuckets);
  const auto& edges = slot.boundary();
  require(!slot.has_buckets() || edges.empty(), "it has `buckets` and `boundary`; expected one");
  require(std::ranges::all_of(edges, [](double edge) { return std::isfinite(edge); }) &&
              std::ranges::adjacent_find(edges, std::greater_equal()) == edges.end(),
          "expected finite boundaries that rise");
  checkRange("height", slot.has_height(), slot.height(), 1, kLongestSide);
  checkRange("width", slot.has_width(), slot.width(), 1, kLongestSide);
  require(slot.has_height() == slot.has_width(), "expected both `height` and `width`, or neither");
  require(!slot.has_channels() || slot.channels() == 1 || slot.channels() == 3,
          "channels is {}; expected 1 or 3", slot.channels());
}

void checkTokens(const SlotConfig& slot) {
  checkRange("prefix", slot.has_prefix(), slot.prefix(), 1, kLargestSlot);
  checkRange("suffix", slot.has_suffix(), slot.suffix(), 1, kLargestSlot);
  checkRange("ngrams", true, slot.ngrams(), 1, kLongestNgram);
  checkRange("max_length", slot.has_max_length(), slot.max_length(), 1, kLargestSlot);
  checkRange("min_count", true, slot.min_count(), 1, kLargestSlot);
  checkRange("max_size", true, slot.max_size(), 2, kLargestVocabulary);
  checkRange("hash", slot.has_hash(), slot.hash(), 2, kLargestSlot);
  checkRange("size", slot.has_size(), slot.size(), 1, slot.type() == "binary" ? 2 : kLargestSlot);
  require(!slot.has_until() || !slot.until().empty(), "`until` is empty");
  require(!slot.has_separator() || !slot.separator().empty(), "`separator` is empty");
  require(slot.has_hash() + slot.keys() + slot.has_size() + slot.has_vocabulary_of() <= 1,
          "expected at most one of `hash`, `keys`, `size` and `vocabulary_of`");
  require(!slot.keys() || !slot.bag(), "keys cannot be a `bag`; pool their embeddings instead");
  require(!(slot.start_token() || slot.end_token()) ||
              !(slot.has_hash() || slot.keys() || slot.bag() || slot.ngrams() > 1),
          "start and end tokens need a vocabulary, and no `bag` or `ngrams`");
}

void checkWeights(const SlotConfig& slot) {
  require(slot.keep_negatives() > 0 && slot.keep_negatives() <= 1,
          "keep_negatives is {}; expected a share above 0, up to 1", slot.keep_negatives());
  for (const ClassWeight& one : slot.class_weight()) {
    require(one.weight() >= 0 && std::isfinite(float(one.weight())),
            "class '{}' has the weight {}; expected 0 or more", one.name(), one.weight());
  }
}

void checkColumns(SlotConfig& slot) {
  const TypeEntry& entry = entryOf(slot);
  if (slot.column().empty() && entry.defaultColumn) slot.add_column(entry.defaultColumn);
  require(!slot.column().empty(), "it names no column");
  require(!entry.takesOneColumn || slot.column_size() == 1,
          "it has {} columns; expected one for the type '{}'", slot.column_size(), slot.type());
  require(slot.type() != "cross" || slot.column_size() > 1 ||
              slot.column(0).find('*') != std::string::npos,
          "it has one column; expected two or more to cross");
}

}  // namespace

const SlotFamily& familyOf(const SlotConfig& slot) {
  return isBucketed(slot) ? kBucketSlots : *entryOf(slot).family;
}

bool isInput(const SlotConfig& slot) {
  const SlotFamily* family = &familyOf(slot);
  return family != &kClassSlots && family != &kWeightSlots && family != &kQuerySlots &&
         slot.type() != "target" && (!slot.end_token() || slot.start_token());
}

bool weighsClasses(const SlotConfig& slot) {
  return slot.balance() || slot.class_weight_size() > 0 || slot.keep_negatives() < 1;
}

void checkSettings(const SlotConfig& slot) {
  checkNumbers(slot);
  checkTokens(slot);
  checkWeights(slot);
}

SlotConfig completeSlot(SlotConfig slot) {
  const bool isNamed = !slot.name().empty();
  if (!isNamed) slot.set_name(slot.column_size() == 1 ? slot.column(0) : slot.type());
  inContext(describe(slot), [&] {
    checkColumns(slot);
    if (!isNamed && slot.column_size() == 1) {
      slot.set_name(slot.column(0).find('*') == std::string::npos ? slot.column(0) : slot.type());
    }
    dropUnreadFields(slot);
    checkSettings(slot);
  });
  return slot;
}

void requireWhole(const FittedSlot& fitted, bool isWhole) {
  require(isWhole, "what was fitted for {} does not agree with its config",
          describe(fitted.slot()));
}

}  // namespace paddle
