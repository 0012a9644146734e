// Slots of answers that have names: a class, a yes or no, several labels, or a sequence of tags.

#include "gserver/dataproviders/columns/classes.h"
#include "gserver/dataproviders/columns/slot_types.h"
#include "utils/logging.h"

namespace paddle {
namespace {

using Names = std::vector<std::string>;

int readYesOrNo(Cells& cells) {
  const std::optional<int> answer = yesOrNo(cells.text(0));
  require(answer.has_value(), "expected 1, 0, -1, yes, no, true or false");
  return *answer;
}

/// The classes that a row names.
class ClassReader {
 public:
  explicit ClassReader(const SlotConfig& slot)
      : tokenizer_(slot), isBinary_(slot.type() == "binary"), mayBeNone_(slot.type() == "labels") {}

  void read(Cells& cells, TokenList& tokens, const auto& take) const {
    if (isBinary_) return take(readYesOrNo(cells) == 1 ? "1" : "0");
    tokenizer_.read(cells, tokens);
    require(mayBeNone_ || !tokens.text.empty(), "expected a label");
    for (size_t i = 0; i < tokens.size(); ++i) take(plainClassName(tokens[i]));
  }

 private:
  Tokenizer tokenizer_;
  bool isBinary_;
  bool mayBeNone_;
};

[[noreturn]] void failOnUnknownClass(const FittedSlot& fitted, std::string_view name) {
  throw UnknownClass(fmt::format("'{}' is none of the model's classes; expected one of {}", name,
                                 listClasses(fitted)));
}

class ClassFitter final : public SlotFitter {
 public:
  explicit ClassFitter(const FitTask& task)
      : task_(task),
        fitted_(task.fitted),
        slot_(fitted_.slot()),
        reader_(slot_),
        given_(givenClasses(slot_)),
        givenIds_(given_) {}

  bool needsRows() const override { return given_.empty() || slot_.balance(); }

  void read(Cells& cells) override {
    row_.clear();
    reader_.read(cells, tokens_, [&](std::string_view name) {
      require(given_.empty() || givenIds_[name] != TokenIds::kAbsent,
              "'{}' is none of the slot's `classes`", name);
      row_.push_back(name);
    });
  }

  void count() override {
    for (const std::string_view name : row_) task_.counts.add(name);
    require(int64_t(task_.counts.size()) <= slot_.max_size(),
            "column '{}' has more than {} classes; a \"target\" slot predicts a number",
            slot_.column(0), slot_.max_size());
  }

  void finish() override {
    const Names names = given_.empty() ? afterStartingModel(seenClasses()) : positiveLast(given_);
    require(names.size() >= (slot_.type() == "labels" ? 1 : 2),
            "the training rows have {} in column '{}'; expected two classes or more",
            names.empty() ? "no class" : "only '" + names.front() + "'", slot_.column(0));
    fitted_.mutable_token()->Assign(names.begin(), names.end());
    fitted_.set_size(slot_.has_size() ? slot_.size() : std::ssize(names));
    fitted_.clear_count();
    if (task_.counts.size() == 0) return;
    for (const std::string& name : names) fitted_.add_count(task_.counts.of(name));
    if (slot_.keep_negatives() < 1 && fitted_.count(0) < fitted_.count(1)) {
      warnOnce(
          fmt::format("{}: keep_negatives thins out '{}', which is the rarer class; "
                      "`positive` names the class to keep",
                      describe(slot_), names[0]));
    }
  }

 private:
  static Names givenClasses(const SlotConfig& slot) {
    if (slot.type() == "binary") return {"0", "1"};
    Names names;
    for (const std::string& name : slot.classes()) names.emplace_back(plainClassName(name));
    const TokenIds ids(names);
    for (int64_t id = 0; id < std::ssize(names); ++id) {
      require(ids[names[id]] == id, "`classes` has '{}' twice", names[id]);
    }
    return names;
  }

  Names seenClasses() const {
    Names names;
    for (const auto& entry : task_.counts.entries()) names.emplace_back(entry.token);
    sortClasses(names);
    if (slot_.type() != "tags") return names;
    const std::optional<ChunkTags> chunks = asChunkTags(names);
    return chunks ? chunks->tags : names;
  }

  Names positiveLast(Names names) const {
    if (!slot_.has_positive()) return names;
    const auto found = std::ranges::find(names, plainClassName(slot_.positive()));
    require(found != names.end(), "`positive` is '{}', which is none of the classes",
            slot_.positive());
    std::rotate(found, found + 1, names.end());
    return names;
  }

  /// A starting model's classes keep their ids, unless the task is a new one.
  Names afterStartingModel(const Names& seen) const {
    if (fitted_.token().empty()) return positiveLast(seen);
    Names names(fitted_.token().begin(), fitted_.token().end());
    const TokenIds known(fitted_.token());
    std::ranges::copy_if(seen, std::back_inserter(names),
                         [&](const auto& name) { return known[name] == TokenIds::kAbsent; });
    if (std::ssize(names) == fitted_.token_size() || task_.extendsVocabulary) return names;
    warnOnce(fmt::format(
        "{}: the starting model lacks the class '{}', so its classes are not kept and its output "
        "layer does not fit; `extend_vocabulary` would add to them",
        describe(slot_), names[fitted_.token_size()]));
    return positiveLast(seen);
  }

  FitTask task_;
  FittedSlot& fitted_;
  const SlotConfig& slot_;
  ClassReader reader_;
  Names given_;
  TokenIds givenIds_;
  TokenList tokens_;
  std::vector<std::string_view> row_;
};

RowKind rowKindOfClasses(const FittedSlot& fitted) {
  if (fitted.slot().type() == "labels") return RowKind::SparseBinary;
  return fitted.slot().size() == 1 ? RowKind::Dense : RowKind::Id;
}

class ClassEncoder final : public SlotEncoder {
 public:
  explicit ClassEncoder(const EncodeTask& task)
      : SlotEncoder(task.fitted, rowKindOfClasses(task.fitted),
                    task.fitted.slot().type() == "tags"),
        fitted_(task.fitted),
        reader_(fitted_.slot()),
        ids_(fitted_.token()),
        isBinary_(fitted_.slot().type() == "binary") {
    requireWhole(fitted_, type().kind == RowKind::Dense ? isBinary_ && fitted_.size() == 1
                                                        : fitted_.size() == fitted_.token_size());
  }

  void encode(Cells& cells, RowWriter& row) const override {
    if (type().isSparse()) return putLabels(cells, row);
    if (type().sequenceLevels > 0) {
      row.beginList();
      reader_.read(cells, row.tokens, [&](std::string_view name) { row.put(idOf(name)); });
      return row.endSequence(row.tokens.size());
    }
    uint32_t id = isBinary_ ? readYesOrNo(cells) : 0;
    if (!isBinary_)
      reader_.read(cells, row.tokens, [&](std::string_view name) { id = idOf(name); });
    if (type().kind == RowKind::Dense) return row.putFloat(float(id));
    row.put(id);
  }

 private:
  uint32_t idOf(std::string_view name) const {
    const int64_t id = ids_[name];
    if (id == TokenIds::kAbsent) failOnUnknownClass(fitted_, name);
    return id;
  }

  /// A label that a cell repeats counts once.
  void putLabels(Cells& cells, RowWriter& row) const {
    row.beginList();
    const int64_t first = std::ssize(row.words);
    reader_.read(cells, row.tokens, [&](std::string_view name) { row.put(idOf(name)); });
    std::sort(row.words.begin() + first, row.words.end());
    row.words.erase(std::unique(row.words.begin() + first, row.words.end()), row.words.end());
    row.endSparse();
  }

  const FittedSlot& fitted_;
  ClassReader reader_;
  TokenIds ids_;
  bool isBinary_;
};

}  // namespace

const SlotFamily kClassSlots = familyOf<ClassFitter, ClassEncoder>();

}  // namespace paddle
