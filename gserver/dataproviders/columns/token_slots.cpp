// Slots of categories, lists, text and features, whose strings become ids or keys.

#define XXH_INLINE_ALL  // a call costs as much as hashing a short name
#include <xxhash.h>

#include <charconv>

#include "gserver/dataproviders/columns/fitted.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "gserver/dataproviders/columns/unknown_values.h"
#include "utils/logging.h"

namespace paddle {
namespace {

constexpr const char* kUnknownToken = "<unk>";
constexpr const char* kStartToken = "<s>";
constexpr const char* kEndToken = "<e>";
/// A longer string is never in a vocabulary.
constexpr size_t kLongestToken = 1024;

bool isFeatures(const SlotConfig& slot) { return slot.type() == "features"; }

bool isSequence(const SlotConfig& slot) {
  if (slot.bag() || isFeatures(slot) || slot.type() == "cross") return false;
  return slot.type() != "category" || slot.column_size() > 1;
}

RowKind rowKindOfTokens(const SlotConfig& slot) {
  if (isFeatures(slot)) return RowKind::SparseFloat;
  if (slot.bag()) return RowKind::SparseBinary;
  return slot.keys() ? RowKind::StringKey : RowKind::Id;
}

/// No sequence is empty, since not every layer can read one: an empty cell is the token "".
void readTokens(const Tokenizer& tokenizer, const SlotConfig& slot, bool isSparse, Cells& cells,
                TokenList& tokens) {
  tokenizer.read(cells, tokens);
  if (tokens.size() == 0 && !isSparse && !slot.start_token() && !slot.end_token()) {
    tokens.endToken();
  }
}

int64_t indexOf(std::string_view name, int64_t limit) {
  uint64_t index = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), index);
  require(error == std::errc() && end == name.end() && index < uint64_t(limit),
          "expected features that are numbered below {}, not '{}'; `hash` takes any", limit, name);
  return int64_t(index);
}

int64_t indexLimit(const SlotConfig& slot) { return slot.has_size() ? slot.size() : kLargestSlot; }

uint32_t hashedId(std::string_view text, uint64_t seed, int64_t size) {
  return (XXH3_64bits_withSeed(text.data(), text.size(), seed) >> 32) * size >> 32;
}

class TokenFitter final : public SlotFitter {
 public:
  explicit TokenFitter(const FitTask& task)
      : task_(task), fitted_(task.fitted), slot_(fitted_.slot()), tokenizer_(slot_) {
    if (slot_.has_size()) fitted_.set_is_indexed(true);
  }

  bool needsRows() const override {
    return !slot_.has_hash() && !slot_.keys() && !slot_.has_size();
  }

  void read(Cells& cells) override {
    if (!needsRows()) return;
    if (!fitted_.has_is_indexed() && isFeatures(slot_) && !slot_.has_vocabulary_of()) {
      fitted_.set_is_indexed(cells.block().dialect.format == "libsvm");
    }
    readTokens(tokenizer_, slot_, slot_.bag() || isFeatures(slot_), cells, tokens_);
    if (!fitted_.is_indexed()) return;
    rowWidth_ = 1;
    for (size_t i = 0; i < tokens_.size(); ++i) {
      rowWidth_ = std::max(rowWidth_, indexOf(tokens_[i], kLargestSlot) + 1);
    }
  }

  void count() override {
    if (fitted_.is_indexed()) return fitted_.set_size(std::max(fitted_.size(), rowWidth_));
    for (size_t i = 0; i < tokens_.size(); ++i) {
      if (tokens_[i].size() <= kLongestToken) task_.counts.add(tokens_[i]);
    }
  }

  void finish() override {
    if (slot_.has_hash()) return fitted_.set_size(slot_.hash());
    if (slot_.has_size()) return fitted_.set_size(slot_.size());
    if (slot_.keys() || slot_.has_vocabulary_of()) return;
    if (!fitted_.is_indexed()) return growVocabulary();
    if (slot_.has_min_count() || slot_.has_max_size()) {
      warnOnce(describe(slot_) + ": min_count and max_size have no effect on numbered features");
    }
  }

 private:
  void growVocabulary() {
    if (fitted_.token().empty()) {
      if (task_.vocabularyHasMarks) {
        fitted_.add_token(kStartToken);
        fitted_.add_token(kEndToken);
      }
      fitted_.add_token(kUnknownToken);
    }
    const TokenIds known(fitted_.token());
    for (const auto& [token, count] : task_.counts.entries()) {
      if (count < slot_.min_count()) break;
      if (known[token] != TokenIds::kAbsent) continue;
      if (fitted_.token_size() >= slot_.max_size()) {
        if (!slot_.has_max_size()) warnOfFullVocabulary();
        break;
      }
      fitted_.add_token(std::string(token));
    }
    require(fitted_.token_size() > 1, "the training rows have no value that occurs {} time(s)",
            slot_.min_count());
    fitted_.set_size(fitted_.token_size());
  }

  void warnOfFullVocabulary() const {
    warnOnce(fmt::format(
        "{} keeps its {} commonest values; `max_size`, `hash` or `keys` take more of them",
        describe(slot_), slot_.max_size()));
  }

  FitTask task_;
  FittedSlot& fitted_;
  const SlotConfig& slot_;
  Tokenizer tokenizer_;
  TokenList tokens_;
  int64_t rowWidth_ = 1;
};

class TokenEncoder final : public SlotEncoder {
 public:
  explicit TokenEncoder(const EncodeTask& task)
      : SlotEncoder(task.fitted, rowKindOfTokens(task.fitted.slot()),
                    isSequence(task.fitted.slot())),
        slot_(task.fitted.slot()),
        tokenizer_(slot_),
        ids_(task.vocabulary.token()),
        unknownId_(ids_[kUnknownToken]),
        isIndexed_(task.fitted.is_indexed()),
        hashesFeatures_(isFeatures(slot_) && slot_.has_hash()) {
    if (slot_.has_hash() || slot_.keys() || isIndexed_) return;
    requireWhole(task.fitted,
                 task.vocabulary.token_size() == type().dim && unknownId_ != TokenIds::kAbsent);
    if (task.countsUnknownValues && slot_.type() == "category") {
      unknown_ = std::make_unique<UnknownValues>(slot_);
    }
    if (!slot_.start_token() && !slot_.end_token()) return;
    requireWhole(task.fitted, ids_[kStartToken] == kStartId && ids_[kEndToken] == kEndId);
  }

  void encode(Cells& cells, RowWriter& row) const override {
    if (hashesFeatures_) return hashFeatures(cells, row);
    readTokens(tokenizer_, slot_, type().isSparse(), cells, row.tokens);
    if (unknown_) countUnknown(cells, row.tokens);
    if (type().isSparse()) return putSparse(row.tokens, row);
    if (type().sequenceLevels == 0) return put(row.tokens[0], row);

    row.beginList();
    if (slot_.start_token()) row.put(kStartId);
    for (size_t i = 0; i < row.tokens.size(); ++i) put(row.tokens[i], row);
    if (slot_.end_token()) row.put(kEndId);
    row.endSequence(row.tokens.size() + slot_.start_token() + slot_.end_token());
  }

  void warnOfUnknownValues() const override {
    if (unknown_) unknown_->warn();
  }

 private:
  void countUnknown(Cells& cells, const TokenList& tokens) const {
    unknown_->addRow();
    for (size_t i = 0; i < std::min(cells.size(), tokens.size()); ++i) {
      if (ids_[tokens[i]] == TokenIds::kAbsent) unknown_->add(i, cells.text(i));
    }
  }

  int64_t idOf(std::string_view token) const {
    if (slot_.has_hash()) return hashedId(token, 0, type().dim);
    if (!isIndexed_) return ids_[token];
    const int64_t index = indexOf(token, indexLimit(slot_));
    return index < type().dim ? index : TokenIds::kAbsent;
  }

  void put(std::string_view token, RowWriter& row) const {
    if (slot_.keys()) return row.putKey(token);
    const int64_t id = idOf(token);
    row.put(id == TokenIds::kAbsent ? unknownId_ : id);
  }

  /// What is unknown is left out: many counts of an untrained <unk> would drown the rest.
  void putSparse(const TokenList& tokens, RowWriter& row) const {
    row.floats.clear();
    row.beginList();
    for (size_t i = 0; i < tokens.size(); ++i) {
      const int64_t id = idOf(tokens[i]);
      if (id == TokenIds::kAbsent) continue;
      row.put(id);
      if (!tokens.values.empty()) row.floats.push_back(tokens.values[i]);
    }
    row.endSparse(row.floats);
  }

  /// The busiest path of all, so it copies no string: the column and namespace are the seed.
  [[gnu::flatten]] void hashFeatures(Cells& cells, RowWriter& row) const {
    const int64_t size = type().dim;
    size_t count = 0;
    row.beginList();
    const size_t first = row.words.size();
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::span<const Feature> features = featuresIn(cells, column);
      row.words.resize(first + count + features.size());
      row.floats.resize(count + features.size());
      uint32_t* const ids = row.words.data() + first;
      float* const values = row.floats.data();
      std::string_view space;
      uint64_t seed = column;
      bool isRead = tokenizer_.readsNamespace(space);
      for (const Feature& feature : features) {
        if (feature.space.data() != space.data() || feature.space.size() != space.size()) {
          space = feature.space;
          seed = space.empty() ? column : XXH3_64bits_withSeed(space.data(), space.size(), column);
          isRead = tokenizer_.readsNamespace(space);
        }
        if (!isRead) continue;
        ids[count] = hashedId(feature.name, seed, size);
        values[count++] = feature.value;
      }
    }
    row.words.resize(first + count);
    row.endSparse(std::span(row.floats).first(count));
  }

  const SlotConfig& slot_;
  Tokenizer tokenizer_;
  TokenIds ids_;
  int64_t unknownId_;
  bool isIndexed_;
  bool hashesFeatures_;
  std::unique_ptr<UnknownValues> unknown_;
};

}  // namespace

const SlotFamily kTokenSlots = familyOf<TokenFitter, TokenEncoder>();

}  // namespace paddle
