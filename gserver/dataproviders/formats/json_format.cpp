// JSON Lines: an object on each line.

#include <simdjson.h>

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "gserver/dataproviders/formats/column_names.h"
#include "gserver/dataproviders/formats/text_format.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::formats {
namespace {

namespace json = simdjson::ondemand;

constexpr int kMostDepth = 32;
/// An object of numbers with more keys than this is listed as one column of features.
constexpr size_t kMostNestedColumns = 64;

std::string_view tokenOf(json::value& value) { return trimmed(value.raw_json_token()); }

/// Calls `visit(key, value)`.
void forEachField(json::object object, int depth, auto&& visit) {
  require(depth < kMostDepth, "expected values nested at most {} deep", kMostDepth);
  for (json::field field : object) {
    const std::string_view key = field.unescaped_key();
    visit(key, field.value());
  }
}

/// Calls `visit(document)`, which reads all of the object. Faults of syntax become Errors.
void parseLine(json::parser& parser, std::string_view line, auto&& visit) {
  require(line.starts_with('{'), "expected a JSON object");
  try {
    json::document document = parser.iterate(line.data(), line.size(), line.size() + kPaddingBytes);
    visit(document);
    require(document.current_location().error() != simdjson::SUCCESS,
            "expected nothing after the line's JSON object");
  } catch (const simdjson::simdjson_error&) {
    fail("expected one whole, valid JSON object on the line");
  }
}

/// The keys in the first lines of a file.
class KeyTree {
 public:
  void add(json::object object, int depth = 0) {
    ++objects_;
    forEachField(object, depth, [&](std::string_view key, json::value& value) {
      KeyTree& child = childAt(key);
      const std::string_view token = tokenOf(value);
      ++child.uses_;
      if (!isNumber(token) && token != "null") hasOnlyNumbers_ = false;
      if (token == "{") child.add(value.get_object(), depth + 1);
    });
  }

  KeyTree& childAt(std::string_view key) {
    const auto [entry, isNew] = positions_.try_emplace(std::string(key), children_.size());
    if (isNew) children_.emplace_back().key_ = key;
    return children_[entry->second];
  }

  /// An object of numbers can be read whole or key by key. It is listed in the likelier way.
  void list(const std::string& prefix, Layout& layout, bool isListed = true) const {
    for (const KeyTree& child : children_) {
      const std::string name = prefix + child.key_;
      const bool isWhole = child.objects_ == 0 || child.isSparse();
      (isListed && isWhole ? layout.columns : layout.otherColumns).push_back(name);
      child.list(name + '.', layout, isListed && !isWhole);
    }
  }

 private:
  bool isSparse() const {
    size_t uses = 0;
    for (const KeyTree& child : children_) uses += child.uses_;
    return hasOnlyNumbers_ && (children_.empty() || children_.size() > kMostNestedColumns ||
                               uses * 4 < children_.size() * objects_ * 3);
  }

  std::string key_;
  size_t uses_ = 0;
  size_t objects_ = 0;
  bool hasOnlyNumbers_ = true;
  std::vector<KeyTree> children_;
  std::unordered_map<std::string, size_t> positions_;
};

/// Reads the selected keys of one chunk's lines.
class RecordParser {
 public:
  RecordParser(const ColumnNames& names, BlockWriter& writer)
      : names_(names), writer_(writer), block_(writer.block) {
    const Layout& layout = writer.layout();
    cells_.resize(layout.columns.size() + layout.otherColumns.size());
    isSelected_.resize(cells_.size());
    for (const size_t column : layout.selected) isSelected_[column] = true;
  }

  void read(std::string_view line, int64_t number) {
    for (const size_t column : writer_.layout().selected) cells_[column] = {};
    path_.clear();
    try {
      parseLine(parser_, line, [&](json::document& document) {
        document_ = &document;
        readObject(document.get_object(), 0, nullptr);
      });
      writer_.addRecord(number, cells_);
    } catch (const Error& error) {
      writer_.addBadRow(number, path_, line, error.what());
    }
  }

 private:
  Cell* selectedCell() {
    const auto [entry, isNew] = known_.try_emplace(path_);
    if (isNew) {
      const std::optional<size_t> column = names_.find(path_);
      if (column && isSelected_[*column]) entry->second = &cells_[*column];
    }
    return entry->second;
  }

  /// Its numbers become features if there is a `whole` to hold them.
  void readObject(json::object object, int depth, const Cell* whole) {
    const size_t length = path_.size();
    forEachField(object, depth, [&](std::string_view key, json::value& value) {
      if (depth > 0) path_ += '.';
      path_ += key;
      if (whole != nullptr) addFeature(key, tokenOf(value));
      readValue(value, depth, selectedCell());
      path_.resize(length);
    });
  }

  void readValue(json::value& value, int depth, Cell* cell) {
    const std::string_view token = tokenOf(value);
    if (token == "{") {
      const auto begin = uint32_t(block_.features.size());
      readObject(value.get_object(), depth + 1, cell);
      if (cell == nullptr) return;
      *cell = {textFrom(token), CellKind::Features, begin, uint32_t(block_.features.size())};
    } else if (cell != nullptr && token == "[") {
      const auto begin = uint32_t(block_.items.size());
      addItems(value, depth + 1);
      *cell = {textFrom(token), CellKind::List, begin, uint32_t(block_.items.size())};
    } else if (cell != nullptr) {
      *cell = {scalarText(value)};
    }
  }

  void addFeature(std::string_view key, std::string_view token) {
    if (token == "null") return;
    double value = 0;
    require(readNumber(token, value) && std::isfinite(float(value)), "expected a finite number");
    block_.features.push_back({{}, writer_.keep(key), float(value)});
  }

  /// Those of nested arrays too, in order.
  void addItems(json::value& array, int depth) {
    require(depth < kMostDepth, "expected values nested at most {} deep", kMostDepth);
    for (json::value item : array.get_array()) {
      const std::string_view token = tokenOf(item);
      require(token != "{", "expected a list of plain values, not of objects");
      token == "[" ? addItems(item, depth + 1) : block_.items.push_back(scalarText(item));
    }
  }

  /// Numbers stay as they are written, so that long ids lose no digits.
  std::string_view scalarText(json::value& value) {
    const std::string_view token = tokenOf(value);
    if (token.starts_with('"')) {
      const std::string_view text = value.get_string();
      return contains(token, '\\') ? writer_.keep(text) : token.substr(1, text.size());
    }
    if (token == "null") return {};
    require(token == "true" || token == "false" || isNumber(token), "expected a JSON value");
    return token;
  }

  /// Of the object or array that `opening` began, and which has just been read.
  std::string_view textFrom(std::string_view opening) {
    const char* end = document_->current_location();
    return trimmed({opening.begin(), end});
  }

  const ColumnNames& names_;
  BlockWriter& writer_;
  RecordBlock& block_;
  json::parser parser_;
  json::document* document_ = nullptr;
  std::string path_;
  std::vector<Cell> cells_;
  std::vector<bool> isSelected_;
  std::unordered_map<std::string, Cell*> known_;
};

class JsonLines final : public TextFormat {
 public:
  explicit JsonLines(const Layout& layout) {
    for (const std::string& name : layout.columns) names_.add(name);
    for (const std::string& name : layout.otherColumns) names_.add(name);
  }

  void parse(const Lines& lines, BlockWriter& writer) const override {
    RecordParser parser(names_, writer);
    lines.forEach([&](std::string_view line, int64_t number) {
      if (!line.empty()) parser.read(line, number);
    });
  }

 private:
  ColumnNames names_;
};

/// A few records may well lack a key that training had. If they lack all, it is the wrong file.
void addAbsentKeys(const std::vector<std::string>& inputs, Layout& layout) {
  ColumnNames present;
  for (const std::string& name : layout.columns) present.add(name);
  for (const std::string& name : layout.otherColumns) present.add(name);
  std::vector<std::string> absent = inputs;
  std::erase_if(absent, [&](const std::string& name) { return present.find(name).has_value(); });
  if (absent.size() == inputs.size()) return;
  for (const std::string& name : absent) {
    warnOnce(fmt::format("{}: its first records lack the key '{}', which is read as empty",
                         layout.file, name));
    layout.otherColumns.push_back(name);
  }
}

}  // namespace

std::unique_ptr<TextFormat> openJsonLines(TextInput& input, const Settings& settings,
                                          Layout& layout) {
  const std::string_view first = firstLines(input.lines(), 1).front();
  require(!first.starts_with('[') && first != "{",
          "it is one JSON document; expected JSON Lines, an object on each line, as `jq -c '.[]'` "
          "makes of an array");
  json::parser parser;
  KeyTree keys;
  int64_t last = 0;
  Lines{input.lines(), input.lineNumber()}.forEach([&](std::string_view line, int64_t number) {
    last = number;
    try {
      parseLine(parser, line, [&](json::document& document) { keys.add(document.get_object()); });
    } catch (const Error&) {
      // It is a bad row when its turn comes.
    }
  });
  keys.list("", layout);
  // A key with a point in it can have the name of a nested one, and is then the same column.
  std::unordered_set<std::string> seen;
  for (auto* names : {&layout.columns, &layout.otherColumns}) {
    std::erase_if(*names, [&](const std::string& name) { return !seen.insert(name).second; });
  }
  for (const std::string& name : settings.names) {
    if (!findColumn(layout.columns, name) && !findColumn(layout.otherColumns, name)) {
      layout.columns.push_back(name);
    }
  }
  require(!layout.columns.empty(), "found no valid JSON object with keys in lines 1 to {}", last);
  addAbsentKeys(settings.training.inputs, layout);
  layout.origin = fmt::format("These are the keys up to line {}; add others to `names`", last);
  return std::make_unique<JsonLines>(layout);
}

}  // namespace paddle::formats
