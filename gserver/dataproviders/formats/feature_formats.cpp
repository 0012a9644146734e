// LIBSVM and Vowpal Wabbit: a line is a label and then named numbers.

#include <cmath>

#include "gserver/dataproviders/formats/text_format.h"

namespace paddle::formats {
namespace {

/// What is wrong with a line.
struct Fault {
  const char* column;
  std::string_view value;
  const char* problem;
};

bool readValue(std::string_view text, float& value) {
  double wide = 0;
  if (!readNumber(text, wide)) return false;
  value = float(wide);
  return std::isfinite(value);
}

const char* endOfWord(const char* at, auto... others) {
  return findAny(at, ' ', '\t', '\n', others...);
}

/// Field by field: copying a whole Feature would wait for the stores that have just built it.
void addFeature(std::vector<Feature>& features, std::string_view space, std::string_view name,
                float value) {
  Feature& feature = features.emplace_back();
  feature.space = space;
  feature.name = name;
  feature.value = value;
}

/// `Syntax::read` sets the text of each cell, and adds the features, which are the last.
template <class Syntax>
class FeatureFormat final : public TextFormat {
 public:
  void parse(const Lines& lines, BlockWriter& writer) const override {
    std::vector<Feature>& features = writer.block.features;
    lines.forEach([&](std::string_view line, int64_t number) {
      if (line.empty() || line.starts_with('#')) return;
      const auto begin = uint32_t(features.size());
      std::array<Cell, Syntax::kColumns.size()> cells;
      if (const std::optional<Fault> fault = Syntax::read(line, cells, features)) {
        features.resize(begin);
        return writer.addBadRow(number, fault->column, fault->value, fault->problem);
      }
      cells.back() = {cells.back().text, CellKind::Features, begin, uint32_t(features.size())};
      if (writer.block.lines.empty()) {
        const size_t records = lines.text.size() * 5 / 4 / line.size();
        features.reserve(std::min(records * features.size(), kChunkBytes));
      }
      writer.addRecord(number, cells);
    });
  }

  static std::unique_ptr<TextFormat> open(Layout& layout) {
    layout.columns.assign(Syntax::kColumns.begin(), Syntax::kColumns.end());
    return std::make_unique<FeatureFormat>();
  }
};

struct Libsvm {
  static constexpr std::array kColumns = {"label", "qid", "features"};

  static std::optional<Fault> read(std::string_view line, std::span<Cell> cells,
                                   std::vector<Feature>& features) {
    line = trimmed(line.substr(0, line.find('#')));
    if (std::string_view rest = line; !contains(takeWord(rest), ':')) {
      cells[0].text = takeWord(line);
      line = trimmed(line);
    }
    if (takePrefix(line, "qid:")) cells[1].text = takeWord(line);
    cells[2].text = trimmed(line);

    for (const char* at = line.begin(); at < line.end(); ++at) {
      if (isSpace(*at)) continue;
      const char* colon = at;
      while (isDigit(*colon)) ++colon;
      const char* end = std::min(endOfWord(colon), line.end());
      float value = 0;
      if (colon == at || *colon != ':' || !readValue({colon + 1, end}, value)) {
        return Fault{"features", {at, end}, "expected INDEX:VALUE, a whole and a finite number"};
      }
      addFeature(features, {}, {at, colon}, value);
      at = end;
    }
    return std::nullopt;
  }
};

struct VowpalWabbit {
  static constexpr std::array kColumns = {"label", "weight", "tag", "features"};

  static std::optional<Fault> read(std::string_view line, std::span<Cell> cells,
                                   std::vector<Feature>& features) {
    const size_t bar = line.find('|');
    if (bar == std::string_view::npos) return Fault{"", line, "expected a | before the features"};
    cells[3].text = line.substr(bar);
    if (const auto fault = readLabel(line.substr(0, bar), cells)) return fault;
    return readFeatures(cells[3].text, features);
  }

  /// [label [weight [base]]] [tag], where a tag begins with ' or touches the bar.
  static std::optional<Fault> readLabel(std::string_view text, std::span<Cell> cells) {
    cells[1].text = "1";
    size_t count = 0;
    for (std::string_view word = takeWord(text); !word.empty(); word = takeWord(text)) {
      if (takePrefix(word, "'") || (text.empty() && (count > 0 || !isNumber(word)))) {
        cells[2].text = word;
      } else if (count == 1 && !isNumber(word)) {
        return Fault{"weight", word, "expected a number, or a tag that begins with '"};
      } else if (count < 2) {
        cells[count++].text = word;
      } else if (word != "0") {
        return Fault{"label", word, "expected only a label, a weight and a tag before the |"};
      }
    }
    return std::nullopt;
  }

  static std::optional<Fault> readFeatures(std::string_view text, std::vector<Feature>& features) {
    std::string_view space;
    float scale = 1;
    for (const char* at = text.begin(); at < text.end();) {
      const char* end = endOfWord(at, ':', '|');
      if (*end == ' ' && end != at) [[likely]] {
        addFeature(features, space, {at, end}, scale);
        at = end + 1;
        continue;
      }
      const bool isSpaceName = *at == '|';
      if (isSpaceName) end = endOfWord(++at, ':', '|');
      std::string_view name(at, end);
      float value = 1;
      if (*end == ':') {
        end = endOfWord(end, '|');
        if (const std::string_view number(name.end() + 1, end); !readValue(number, value)) {
          // NAME:WORD is one feature, but a mistyped number must not become one.
          if (isSpaceName || number.empty() || isDigit(number[0]) || contains("+-.", number[0]) ||
              isNumber(number)) {
            return Fault{"features", {at, end}, "expected a finite number after the colon"};
          }
          name = {at, end};
        }
      }
      if (isSpaceName) {
        space = name;
        scale = value;
      } else if (end != at) {
        addFeature(features, space, name, value * scale);
      }
      at = *end == '|' ? end : end + 1;
    }
    return std::nullopt;
  }
};

/// Whether most of the first lines parse, and have a number or nothing for a label.
template <class Syntax>
bool mostLinesFit(std::string_view head, auto isTypical) {
  std::vector<Feature> features;
  int lead = 0;
  for (const std::string_view line : firstLines(head)) {
    if (line.starts_with('#')) continue;
    std::array<Cell, Syntax::kColumns.size()> cells;
    const bool fits = isTypical(line) && !Syntax::read(line, cells, features) &&
                      cells[0].text.find_first_not_of("0123456789+-.,eE") == std::string_view::npos;
    lead += fits ? 1 : -1;
  }
  return lead > 0 && !features.empty();
}

}  // namespace

std::unique_ptr<TextFormat> openLibsvm(TextInput&, const Settings&, Layout& layout) {
  return FeatureFormat<Libsvm>::open(layout);
}

std::unique_ptr<TextFormat> openVowpalWabbit(TextInput&, const Settings&, Layout& layout) {
  return FeatureFormat<VowpalWabbit>::open(layout);
}

bool looksLikeLibsvm(std::string_view head) {
  return mostLinesFit<Libsvm>(head, [](std::string_view) { return true; });
}

bool looksLikeVowpalWabbit(std::string_view head) {
  // A table with bars between its cells has no space before the first, or else a header.
  const auto isTypical = [](std::string_view line) {
    const std::string_view label = line.substr(0, line.find('|'));
    return label.size() < line.size() && contains(line, ' ') &&
           (label.empty() || label[0] == '\'' ||
            (contains(label, ' ') && (isDigit(label[0]) || contains("+-.", label[0]))));
  };
  const std::string_view first = firstLines(head, 1).front();
  return (first.starts_with('#') || isTypical(first)) &&
         mostLinesFit<VowpalWabbit>(head, isTypical);
}

}  // namespace paddle::formats
