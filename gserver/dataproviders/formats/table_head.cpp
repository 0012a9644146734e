#include "gserver/dataproviders/formats/table_head.h"

#include <map>

#include "gserver/dataproviders/formats/cell_values.h"
#include "gserver/dataproviders/formats/text_format.h"

namespace paddle::formats {
namespace {

constexpr size_t kRowsForDelimiter = 100;
constexpr size_t kMostTitleRows = 30;
/// A comma comes after those that are rarer in values, and a bar, which often joins a list, last.
constexpr std::string_view kDelimiters = "\t;,|";

/// How well a delimiter splits the first rows.
struct Fit {
  char delimiter = 0;
  size_t rows = 0;
  size_t evenRows = 0;   ///< those of the usual width, if that is more than 1
  size_t firstEven = 0;  ///< the line from which they are
  bool splitsFirst = false;
  bool startsAsProse = false;  ///< of that line
};

bool isProse(const TableRow& row, char delimiter) {
  const auto hasWords = [](std::string_view cell) { return contains(cell, ' '); };
  return contains(row.text, std::string{delimiter, ' '}) &&
         std::ranges::any_of(row.cells, hasWords);
}

Fit fitOf(std::string_view head, char delimiter) {
  if (!contains(head, delimiter)) return {};
  std::pmr::monotonic_buffer_resource memory;
  const std::vector<TableRow> rows = firstRows(head, 0, {delimiter}, memory, kRowsForDelimiter);
  const size_t width = usualWidth(rows);
  const auto isEven = [&](size_t i) {
    return width > 1 && rows[i].cells.size() == width && !rows[i].misquoted;
  };
  Fit fit{delimiter, rows.size(), 0, SIZE_MAX, !rows.empty() && rows[0].cells.size() > 1};
  for (size_t i = rows.size(); i-- > 0;) {
    if (!isEven(i)) continue;
    ++fit.evenRows;
    if (i + 1 < rows.size() && !isEven(i + 1)) continue;
    fit.firstEven = rows[i].line;
    fit.startsAsProse = isProse(rows[i], delimiter);
  }
  return fit;
}

Fit bestFit(std::string_view head) {
  std::vector<Fit> fits;
  for (const char delimiter : kDelimiters) fits.push_back(fitOf(head, delimiter));
  const size_t most = std::ranges::max(fits, {}, &Fit::evenRows).evenRows;
  // Values may hold another delimiter in every row, but then the header does not.
  return std::ranges::min(fits, {}, [&](const Fit& fit) {
    const bool isGood = fit.evenRows * 2 > fit.rows || (fit.splitsFirst && fit.evenRows > 0);
    if (!isGood || fit.evenRows * 2 < most) return std::tuple(fit.splitsFirst ? 1 : 2, 0UL, 0UL);
    return std::tuple(0, fit.firstEven, fit.rows - fit.evenRows);
  });
}

/// A number, date or time in any spelling.
bool isFigure(std::string_view cell) {
  return std::ranges::any_of(cell, isDigit) && !contains("eETZ", cell.front()) &&
         cell.find_first_not_of("0123456789+-.,:/ eETZ%$") == std::string_view::npos;
}

bool hasFigure(const TableRow& row) { return std::ranges::any_of(row.cells, isFigure); }

size_t filledCells(const TableRow& row) {
  return row.cells.size() - std::ranges::count(row.cells, std::string_view());
}

/// Whether the first row has a word above a column of figures.
bool namesFigures(HeadRows rows) {
  const HeadRows below = rows.subspan(1, std::min(rows.size() - 1, kMostTitleRows));
  for (size_t column = 0; column < rows[0].cells.size(); ++column) {
    if (isFigure(rows[0].cells[column]) || isMissing(rows[0].cells[column])) continue;
    int lead = 0;
    for (const TableRow& row : below) {
      if (column >= row.cells.size() || isMissing(row.cells[column])) continue;
      lead += isFigure(row.cells[column]) ? 1 : -2;
    }
    if (lead > 0) return true;
  }
  return false;
}

/// As pandas names the columns of an array.
bool countsFromZero(const TableRow& row) {
  const size_t first = row.cells[0].empty() ? 1 : 0;
  for (size_t i = first; i < row.cells.size(); ++i) {
    if (row.cells[i] != std::to_string(i - first)) return false;
  }
  return row.cells.size() > 3;
}

/// The one of two that has votes, or 0.
char winner(bool hasFirst, char first, bool hasSecond, char second) {
  return hasFirst == hasSecond ? '\0' : hasFirst ? first : second;
}

/// The decimal mark with which alone all of the column reads as numbers, or 0.
char decimalOf(HeadRows rows, size_t column) {
  static const Dialect kPoint{.decimal = '.'};
  static const Dialect kComma{.decimal = ','};
  size_t points = 0;
  size_t commas = 0;
  size_t others = 0;
  for (const TableRow& row : rows) {
    if (column >= row.cells.size()) continue;
    const std::string_view cell = row.cells[column];
    if (!contains(cell, '.') && !contains(cell, ',')) continue;
    const bool fitsPoint = tryNumber(cell, kPoint).has_value();
    const bool fitsComma = tryNumber(cell, kComma).has_value();
    if (fitsPoint != fitsComma) ++(fitsPoint ? points : commas);
    if (!fitsPoint && !fitsComma) ++others;
  }
  return others > points + commas ? '\0' : winner(points > 0, '.', commas > 0, ',');
}

}  // namespace

std::vector<TableRow> firstRows(std::string_view head, int64_t firstLine, const TableSyntax& syntax,
                                std::pmr::memory_resource& memory, size_t most) {
  std::vector<TableRow> rows;
  TableRows reader(head, firstLine, syntax, memory);
  for (TableRow row; rows.size() < most && reader.next(row);) rows.push_back(row);
  return rows;
}

size_t usualWidth(HeadRows rows) {
  std::map<size_t, size_t> counts;
  std::pair<size_t, size_t> best;
  for (const TableRow& row : rows) {
    best = std::max(best, {++counts[row.cells.size()], row.cells.size()});
  }
  return best.second;
}

char findDelimiter(std::string_view head) {
  const Fit fit = bestFit(head);
  return fit.splitsFirst || fit.evenRows * 2 > fit.rows ? fit.delimiter : '\0';
}

bool looksLikeTable(std::string_view head) {
  const std::string_view first = firstLines(head, 1).front();
  if (!contains(first, ' ')) return true;
  // Sentences have commas too, but not as many in each, and a space after them.
  const Fit fit = bestFit(head);
  if (fit.startsAsProse) return fit.rows >= 8 && fit.evenRows * 10 > fit.rows * 9;
  return fit.evenRows * 2 > fit.rows;
}

size_t findHeader(HeadRows rows) {
  const size_t width = usualWidth(rows);
  size_t best = 0;
  for (size_t i = 0; i < std::min(rows.size(), kMostTitleRows); ++i) {
    const TableRow& row = rows[i];
    const size_t filled = filledCells(row);
    const bool isFull = filled * 2 > width;
    if (i > 0 && isFull && row.usedCells() <= width && beginsWithNames(rows.subspan(i))) {
      const size_t rival = filledCells(rows[best]);
      const bool isDoubtful = rival < filled || rows[best].usedCells() > width;
      if (rival * 2 <= filled || (isDoubtful && !hasFigure(row) && namesFigures(rows.subspan(i)))) {
        best = i;
      }
    }
    if (isFull && row.cells.size() == width && hasFigure(row)) break;
  }
  return best;
}

bool beginsWithNames(HeadRows rows) {
  const auto figures = size_t(std::ranges::count_if(rows[0].cells, isFigure));
  return figures == 0 || countsFromZero(rows[0]) || namesFigures(rows);
}

void findSpellings(HeadRows rows, Dialect& dialect) {
  std::string marks;
  for (size_t column = 0, width = usualWidth(rows); column < width; ++column) {
    marks += decimalOf(rows, column);
  }
  dialect.decimal = winner(contains(marks, '.'), '.', contains(marks, ','), ',');
  // Between commas, "1,2" may be a list, which must not turn 1.234 into a thousand.
  if (dialect.delimiter == ',' && dialect.decimal == ',') dialect.decimal = 0;

  std::string orders;
  for (const TableRow& row : rows) {
    for (const std::string_view cell : row.cells) {
      if (const char order = dateOrderOf(cell); order != 0) orders += order;
    }
  }
  dialect.dateOrder = winner(contains(orders, 'd'), 'd', contains(orders, 'm'), 'm');
}

}  // namespace paddle::formats
