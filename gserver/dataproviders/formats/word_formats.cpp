// CoNLL columns, and lines of a label and then text.

#include <cctype>
#include <map>

#include "gserver/dataproviders/formats/text_format.h"
#include "utils/error.h"

namespace paddle::formats {
namespace {

constexpr std::string_view kLabelPrefix = "__label__";
constexpr size_t kLongestUsualSentence = 200;
constexpr std::array kUniversalColumns = {"id",    "word", "lemma",  "upos", "xpos",
                                          "feats", "head", "deprel", "deps", "misc"};

bool mostHaveTabs(std::span<const std::string_view> lines) {
  const auto hasTab = [](std::string_view line) { return contains(line, '\t'); };
  return size_t(std::ranges::count_if(lines, hasTab)) * 2 > lines.size();
}

/// Such as O, NNP or B-LOC.
bool endInTags(std::span<const std::string_view> lines) {
  size_t tags = 0;
  for (const std::string_view line : lines) {
    const std::string_view last = line.substr(line.find_last_of(" \t") + 1, 2);
    if (std::ranges::any_of(last, [](char letter) { return std::islower(uint8_t(letter)); })) {
      return false;
    }
    if (std::isupper(uint8_t(last[0])) != 0) ++tags;
  }
  return tags * 2 > lines.size();
}

class Conll final : public TextFormat {
 public:
  explicit Conll(std::string_view head) {
    std::vector<std::string_view> lines = firstLines(head, 1000);
    std::erase_if(lines, [](std::string_view line) { return line.starts_with('#'); });
    hasTabs_ = mostHaveTabs(lines);
    std::map<size_t, size_t> counts;
    std::vector<std::string_view> fields;
    for (const std::string_view line : lines) {
      fields.clear();
      split(line, fields);
      if (++counts[fields.size()] > counts[width]) width = fields.size();
    }
    isEven = counts[width] * 10 > lines.size() * 9;
    isUniversal = hasTabs_ && width == kUniversalColumns.size() && isDigit(lines[0][0]);
  }

  size_t wholeRecords(std::string_view lines) const override {
    for (size_t end = lines.size(); end > 1;) {
      const size_t begin = lines.rfind('\n', end - 2) + 1;
      if (trimmed(lines.substr(begin, end - begin)).empty()) return end;
      end = begin;
    }
    return 0;
  }

  void parse(const Lines& lines, BlockWriter& writer) const override {
    std::vector<std::string_view> fields;  // of one sentence, token by token
    int64_t first = 0;
    bool isBad = false;
    const auto endSentence = [&] {
      if (!isBad && !fields.empty()) addSentence(first, fields, writer);
      fields.clear();
      isBad = false;
    };
    lines.forEach([&](std::string_view line, int64_t number) {
      if (line.empty() || line.starts_with("-DOCSTART-")) return endSentence();
      if (isBad) return;
      const size_t before = fields.size();
      if (before == 0) first = number;
      split(line, fields);
      const size_t count = fields.size() - before;
      // "#" is also a token.
      const bool isComment =
          before == 0 && line[0] == '#' && (count != width || contains(line, " = "));
      if (isComment || (isUniversal && count == width && !isDigits(fields[before]))) {
        fields.resize(before);
      } else if (count != width) {
        isBad = true;
        writer.addBadRow(number, {}, line,
                         fmt::format("expected {} columns, not {}", width, count));
      }
    });
    endSentence();
  }

  size_t width = 1;
  bool isEven = false;
  /// CoNLL-U, in which a line numbered 1-2 or 1.1 is no token.
  bool isUniversal = false;

 private:
  void split(std::string_view line, std::vector<std::string_view>& fields) const {
    const bool atTabs = hasTabs_ && contains(line, '\t');
    while (!line.empty())
      fields.push_back(atTabs ? trimmed(takeUntil(line, '\t')) : takeWord(line));
  }

  void addSentence(int64_t line, std::span<const std::string_view> fields,
                   BlockWriter& writer) const {
    RecordBlock& block = writer.block;
    block.lines.push_back(line);
    for (const size_t column : writer.layout().selected) {
      const auto begin = uint32_t(block.items.size());
      for (size_t i = std::min(column, width - 1); i < fields.size(); i += width) {
        block.items.push_back(fields[i]);
      }
      block.cells.push_back({{}, CellKind::List, begin, uint32_t(block.items.size())});
    }
  }

  bool hasTabs_ = false;
};

class LabelledText final : public TextFormat {
 public:
  LabelledText(std::string_view head, bool hasLabels)
      : hasLabels_(hasLabels),
        hasPrefixes_(contains(head, kLabelPrefix)),
        hasTabs_(mostHaveTabs(firstLines(head))) {}

  void parse(const Lines& lines, BlockWriter& writer) const override {
    lines.forEach([&](std::string_view line, int64_t number) {
      if (line.empty()) return;
      Cell label;
      if (hasPrefixes_) {
        label = takeLabels(line, writer.block.items);
      } else if (hasLabels_) {
        label.text = takeLabel(line);
      }
      const Cell text{trimmed(line)};
      if (equalsInAnyCase(label.text, "label") && equalsInAnyCase(text.text, "text")) return;
      writer.addRecord(number, std::array{hasLabels_ ? label : text, text});
    });
  }

 private:
  /// Where others have tabs, a sentence without one has lost its label.
  std::string_view takeLabel(std::string_view& line) const {
    if (!hasTabs_) return takeWord(line);
    return contains(line, '\t') || !contains(line, ' ') ? takeUntil(line, '\t') : "";
  }

  /// fastText's, from both ends of the line. Several are a List.
  static Cell takeLabels(std::string_view& line, std::vector<std::string_view>& items) {
    const auto begin = uint32_t(items.size());
    for (; takePrefix(line, kLabelPrefix); line = trimmed(line)) items.push_back(takeWord(line));
    for (;;) {
      const size_t last = line.find_last_of(" \t") + 1;
      std::string_view word = line.substr(last);
      if (!takePrefix(word, kLabelPrefix)) break;
      items.push_back(word);
      line = trimmed(line.substr(0, last));
    }
    if (items.size() > begin + 1) return {{}, CellKind::List, begin, uint32_t(items.size())};
    return {items.size() == begin ? std::string_view() : items.back()};
  }

  bool hasLabels_;
  bool hasPrefixes_;
  bool hasTabs_;
};

}  // namespace

std::unique_ptr<TextFormat> openConll(TextInput& input, const Settings& settings, Layout& layout) {
  auto format = std::make_unique<Conll>(input.lines());
  const size_t width = format->width;
  std::vector<std::string>& names = layout.columns;
  require(width <= kMostColumns, "it has more than the limit of {} columns", kMostColumns);
  if (!settings.names.empty()) {
    // A file to be tagged lacks the last ones.
    require(width <= settings.names.size(), "its lines have {} columns, and the config names {}",
            width, settings.names.size());
    names.assign(settings.names.begin(), settings.names.begin() + width);
  } else if (format->isUniversal) {
    names.assign(kUniversalColumns.begin(), kUniversalColumns.end());
  } else {
    names = {"word"};
    for (size_t i = 2; i <= width; ++i) {
      names.push_back(i == width ? "tag" : i == 2 ? "pos" : std::to_string(i));
    }
    if (width > 1) layout.otherColumns = {width == 2 ? "pos" : std::to_string(width)};
  }
  return format;
}

std::unique_ptr<TextFormat> openLabelledText(TextInput& input, const Settings& settings,
                                             Layout& layout) {
  require(settings.names.size() <= 2,
          "the config names {} columns; lines of text have a label and a text, or only a text",
          settings.names.size());
  layout.columns = settings.names;
  if (layout.columns.empty()) layout.columns = {"label", "text"};
  return std::make_unique<LabelledText>(input.lines(), layout.columns.size() == 2);
}

bool looksLikeConll(std::string_view head) {
  const Conll format(head);
  size_t tokens = 0;
  size_t sentences = 0;
  size_t delimited = 0;
  bool isInside = false;
  Lines{head}.forEach([&](std::string_view line, int64_t) {
    if (line.empty() && isInside) ++sentences;
    isInside = !line.empty();
    if (isInside) ++tokens;
    if (line.find_first_of(",;") != std::string_view::npos) ++delimited;
  });
  if (!format.isEven || delimited * 2 >= tokens || tokens <= sentences ||
      tokens >= (sentences + 1) * kLongestUsualSentence) {
    return false;
  }
  // A short table may have a blank row too, so a sentence or two must show more.
  return sentences > 2 || (sentences > 0 && !contains(head, '\t')) ||
         (format.width > 1 && endInTags(firstLines(head)));
}

bool looksLikeLabelledText(std::string_view head) {
  std::string_view line = firstLines(head, 1).front();
  if (line.starts_with(kLabelPrefix)) return true;
  // A word, a tab and a sentence are no header.
  const std::string_view label = takeUntil(line, '\t');
  return !contains(label, ' ') && !contains(line, '\t') && std::ranges::count(line, ' ') >= 2;
}

}  // namespace paddle::formats
