#include "trainer/init/survey.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "gserver/dataproviders/columns/cells.h"
#include "gserver/dataproviders/formats/cell_values.h"

namespace paddle::init {
namespace {

constexpr int kLeadingChunks = 16;
constexpr int kSpreadChunks = 48;
constexpr int kMostCutChunks = 4096;
constexpr size_t kLongestCounted = 100;
constexpr size_t kMostCountedValues = 20'000;

bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }

bool isIsoDate(std::string_view text) {
  return text.size() >= 10 && text[4] == '-' && text[7] == '-' && isDigit(text[0]);
}

bool isDate(std::string_view text, Dialect dialect) {
  if (dialect.dateOrder == 0) dialect.dateOrder = 'd';
  try {
    return toTime(text, dialect).has_value();
  } catch (const Error&) {
    return false;
  }
}

bool isAmount(std::string_view text) {
  const size_t first = text.find_first_of("0123456789");
  if (first == std::string_view::npos) return false;
  const std::string_view digits = text.substr(first, text.find_last_of("0123456789") + 1 - first);
  return digits.find_first_not_of("0123456789.,") == std::string_view::npos &&
         std::ranges::count(digits, '.') <= 2 && text.size() - digits.size() <= 4 &&
         std::ranges::none_of(text, [](unsigned char byte) { return std::isalpha(byte) != 0; });
}

void addList(const RecordBlock& block, const Cell& cell, ColumnFacts& column) {
  const auto isNumber = [&](auto item) { return tryNumber(item, block.dialect).has_value(); };
  const int64_t width = cell.end - cell.begin;
  if (column.vectorWidth == 0) column.vectorWidth = width;
  if (cell.kind == CellKind::List) ++column.lists;
  if (cell.kind == CellKind::Array ||
      (width == column.vectorWidth && std::ranges::all_of(block.itemsOf(cell), isNumber))) {
    ++column.vectors;
  }
}

void addText(std::string_view text, const Dialect& dialect, ColumnFacts& column) {
  constexpr int64_t kFailuresToGiveUp = 20;  // each costs an exception
  std::string key(text.substr(0, kLongestCounted));
  if (column.counts.size() < kMostCountedValues) {
    ++column.counts[std::move(key)];
    ++column.counted;
  }
  if (const std::optional<double> number = tryNumber(text, dialect)) {
    column.numbers.add(*number);
    if (text.size() > 2 && text[0] == '0' && std::ranges::all_of(text, isDigit))
      ++column.zeroPadded;
    return;
  }
  if (isAmount(text)) ++column.amounts;
  if (column.nonNumber.empty() && text.size() <= kLongestCounted) column.nonNumber = text;
  const int64_t failures = column.present - column.numbers.count - column.dates;
  if (failures <= kFailuresToGiveUp + column.dates / 10 && isDate(text, dialect)) {
    ++column.dates;
    if (isIsoDate(text)) ++column.isoDates;
  }
  column.words += 1 + std::ranges::count(text, ' ');
  column.foreignBytes += std::ranges::count_if(text, [](char byte) { return (byte & 0x80) != 0; });
  if (text.find_first_of("|;") != std::string_view::npos) ++column.lists;
}

void addBlock(const RecordBlock& block, Survey& survey) {
  for (int64_t record = 0; record < block.size(); ++record) {
    for (size_t i = 0; i < survey.columns.size(); ++i) {
      survey.columns[i].add(block, block.cell(record, i));
    }
  }
  survey.rows += block.size();
  std::ranges::copy(block.badRows, std::back_inserter(survey.badRows));
}

}  // namespace

void NumberFacts::add(double value) {
  if (count++ == 0) first = value;
  if (value == std::floor(value)) ++whole;
  if (value == last + 1) ++successors;
  last = value;
  const double distance = value - first;
  sums[0] += distance;
  sums[1] += distance * distance;
  sums[2] += distance * distance * distance;
}

double NumberFacts::deviation() const {
  const double shift = sums[0] / double(count);
  return std::sqrt(std::max(0.0, sums[1] / double(count) - shift * shift));
}

double NumberFacts::skewness() const {
  const double shift = sums[0] / double(count);
  const double third = (sums[2] - 3 * shift * sums[1]) / double(count) + 2 * std::pow(shift, 3);
  return deviation() > 0 ? third / std::pow(deviation(), 3) : 0;
}

void ColumnFacts::add(const RecordBlock& block, const Cell& cell) {
  const std::string_view text = withoutSpaces(cell.text);
  if (cell.kind == CellKind::Text && (isMissing(text) || text == "None")) {
    ++missing;
    if (text.empty()) ++empty;
    return;
  }
  ++present;
  if (cell.kind == CellKind::Text) return addText(text, block.dialect, *this);
  if (cell.kind != CellKind::Features) return addList(block, cell, *this);
  ++features;
}

/// The first rows alone would mislead where a file is sorted, as by its label.
Survey surveyRecords(RecordReader& reader) {
  Survey survey{reader.dialect().format};
  for (const std::string& name : reader.columns()) survey.columns.push_back({name});
  int cut = 0;
  int parsed = 0;
  for (; cut < kMostCutChunks; ++cut) {
    const std::unique_ptr<Chunk> chunk = reader.next();
    if (!chunk) break;
    const double share = std::max(reader.progress().value_or(0), double(cut) / kMostCutChunks);
    if (parsed >= kLeadingChunks + kSpreadChunks * share) continue;
    addBlock(chunk->parse(), survey);
    ++parsed;
  }
  if (parsed < cut) survey.scale = double(cut) / parsed;
  if (cut == kMostCutChunks) survey.scale /= reader.progress().value_or(1);
  return survey;
}

}  // namespace paddle::init
