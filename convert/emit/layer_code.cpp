#include "convert/emit/layer_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "convert/graph/constants.h"

namespace paddle::convert::eager_code {
namespace {

constexpr size_t kLongestLine = 88;
constexpr size_t kLongestName = 40;

Code numberOf(std::string text) {
  const Binds binds = text.starts_with('-') ? Binds::Sign : Binds::Atom;
  return {std::move(text), binds, true};
}

bool isKeyword(const std::string& name) {
  static const std::set<std::string> kWords = {
      "and", "as",     "assert", "async",  "await",  "break",   "class",    "continue",
      "def", "del",    "elif",   "else",   "except", "finally", "for",      "from",
      "if",  "global", "import", "in",     "is",     "lambda",  "nonlocal", "not",
      "or",  "pass",   "raise",  "return", "try",    "while",   "with",     "yield"};
  return kWords.contains(name);
}

/// The places of the opening bracket, the commas and the closing bracket of the longest call, list
/// or tuple at the top of a statement. Empty if there is none.
std::vector<size_t> longestListIn(std::string_view code) {
  std::vector<size_t> longest;
  std::vector<size_t> marks;
  int depth = 0;
  for (size_t i = 0; i < code.size(); ++i) {
    const char letter = code[i];
    if (letter == '"') {
      for (++i; code[i] != '"'; ++i) i += code[i] == '\\' ? 1 : 0;
    } else if (letter == '(' || letter == '[') {
      if (depth++ == 0) marks = {i};
    } else if (letter == ',' && depth == 1) {
      marks.push_back(i);
    } else if ((letter == ')' || letter == ']') && --depth == 0) {
      // A last comma would change an index, or brackets that only group.
      const size_t open = marks.front();
      const bool standsAlone =
          open == 0 || code[open - 1] == ' ' || code[open - 1] == '-' || code[open - 1] == '~';
      const bool isList = letter == ']' ? standsAlone : !standsAlone || marks.size() > 1;
      marks.push_back(i);
      if (isList && i - open > (longest.empty() ? 1 : longest.back() - longest.front())) {
        longest = marks;
      }
    }
  }
  return longest;
}

}  // namespace

Code floatLiteral(double value) {
  std::string text = fmt::format("{}", static_cast<float>(value));
  if (!std::isfinite(static_cast<float>(value))) return numberOf("float(\"" + text + "\")");
  std::erase(text, '+');
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return numberOf(text);
}

Code literalOf(const Tensor& values, const Lengths& dims) {
  std::vector<std::string> items;
  if (values.type() == DType::Float32) {
    for (const double value : numbersOf(values)) items.push_back(floatLiteral(value).text);
  } else {
    for (const int64_t value : integersOf(values)) {
      const char* truth = value != 0 ? "True" : "False";
      items.push_back(values.type() == DType::Bool ? truth : std::to_string(value));
    }
  }
  for (const int64_t length : std::views::reverse(dims)) {
    std::vector<std::string> rows;
    for (auto row = items.begin(); row != items.end(); row += length) {
      rows.push_back(listOf(std::vector(row, row + length)));
    }
    items = std::move(rows);
  }
  return dims.empty() ? numberOf(items[0]) : Code{items[0]};
}

std::string textLiteral(std::string_view text) { return fmt::format("{:?}", text); }

std::string listOf(const std::vector<std::string>& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string listOf(const Lengths& items) { return fmt::format("[{}]", fmt::join(items, ", ")); }

std::string callOf(std::string_view function, std::vector<std::string> arguments) {
  std::erase(arguments, "");
  return fmt::format("{}({})", function, fmt::join(arguments, ", "));
}

std::string option(std::string_view name, const std::string& value, std::string_view usual) {
  return value == usual ? "" : fmt::format("{}={}", name, value);
}

std::string floatOption(std::string_view name, double value, double usual) {
  return option(name, floatLiteral(value).text, floatLiteral(usual).text);
}

std::string dtypeOption(DType type) {
  return option("dtype", textLiteral(nameOfType(type)), textLiteral("float32"));
}

std::string Identifiers::claim(std::string_view wish, const std::string& fallback) {
  std::string stem;
  for (const char letter : wish.substr(wish.size() - std::min(wish.size(), kLongestName))) {
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9')) {
      stem += letter;
    } else if (letter >= 'A' && letter <= 'Z') {
      stem += static_cast<char>(letter - 'A' + 'a');
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty() || stem[0] <= '9') stem = fallback + stem;
  std::string name = stem;
  while (isKeyword(name) || !taken_.insert(name).second) {
    name = fmt::format("{}_{}", stem, ++suffixes_[stem]);
  }
  return name;
}

bool Lines::fits(std::string_view statement) const {
  return size_t{4} * depth_ + statement.size() <= kLongestLine;
}

void Lines::addWithTuple(const std::string& start, const std::vector<std::string>& items) {
  const std::string all = fmt::format("{}", fmt::join(items, ", "));
  add(items.size() == 1 || fits(start + all) ? start + all : fmt::format("{}({})", start, all));
}

void Lines::add(std::string_view statement) {
  const std::string indent(4 * depth_, ' ');
  const std::vector<size_t> marks =
      fits(statement) ? std::vector<size_t>() : longestListIn(statement);
  if (marks.empty()) {
    text_ += fmt::format("{}{}\n", indent, statement);
    return;
  }
  Lines items = inner();
  const std::string_view all = statement.substr(0, marks.back()).substr(marks.front() + 1);
  const bool shareLine = indent.size() + 4 + all.size() <= kLongestLine;
  if (shareLine) items.add(all);
  for (size_t i = 1; !shareLine && i < marks.size(); ++i) {
    const size_t start = marks[i - 1] + (i == 1 ? 1 : 2);
    items.add(fmt::format("{},", statement.substr(start, marks[i] - start)));
  }
  text_ += fmt::format("{0}{1}\n{2}{0}{3}\n", indent, statement.substr(0, marks.front() + 1),
                       items.text_, statement.substr(marks.back()));
}

}  // namespace paddle::convert::eager_code
