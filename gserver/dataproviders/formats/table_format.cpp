// CSV and TSV.

#include <unordered_map>

#include "gserver/dataproviders/formats/cell_values.h"
#include "gserver/dataproviders/formats/table_head.h"
#include "gserver/dataproviders/formats/text_format.h"
#include "utils/error.h"
#include "utils/logging.h"

namespace paddle::formats {
namespace {

constexpr size_t kHeadRows = 1000;

bool saysTotal(std::string_view cell) {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  return equalsInAnyCase(cell, "total") || equalsInAnyCase(cell, "totals") ||
         equalsInAnyCase(cell, "grand total");
}

class TableFormat final : public TextFormat {
 public:
  size_t wholeRecords(std::string_view lines) const override { return syntax.wholeRows(lines); }
  size_t recordsAtEnd(std::string_view lines) const override {
    return syntax.wholeRows(lines, /*endsFile=*/true);
  }

  void parse(const Lines& lines, BlockWriter& writer) const override {
    TableRows rows(lines.text, lines.first, syntax, writer.memory());
    int64_t totals = 0;
    for (TableRow row; rows.next(row);) {
      if (repeatsHeader(row)) continue;
      if (row.misquoted || row.cells.size() < width || row.cells.size() > mostCells ||
          row.usedCells() > width) {
        reject(row, writer);
      } else if (lines.isLast && saysTotal(row.cells[0]) && totals++ == 0 && sumsUp(row, rows)) {
        writer.addBadRow(row.line, writer.layout().columns[0], row.cells[0],
                         "expected a record, not a last row of totals");
      } else {
        writer.addRecord(row.line, row.cells);
      }
    }
    writer.block.emptyRows = rows.emptyRows();
  }

  TableSyntax syntax;
  size_t width = 0;
  /// More than `width` where rows end with a delimiter.
  size_t mostCells = 0;
  std::vector<std::string> header;

 private:
  static bool sumsUp(const TableRow& row, TableRows following) {
    const auto isSum = [](std::string_view cell) {
      return isMissing(cell) || isDigit(cell.back());
    };
    TableRow next;
    return row.usedCells() > 1 && std::all_of(row.cells.begin() + 1, row.cells.end(), isSum) &&
           !following.next(next);
  }

  /// As it does where files were joined, each perhaps with a byte order mark.
  bool repeatsHeader(const TableRow& row) const {
    if (header.size() < 2 || row.cells.size() < header.size()) return false;
    if (!row.text.starts_with(kByteOrderMark) && !equalsInAnyCase(row.cells[0], header[0])) {
      return false;
    }
    return std::equal(header.begin() + 1, header.end(), row.cells.begin() + 1, equalsInAnyCase);
  }

  void reject(const TableRow& row, BlockWriter& writer) const {
    const std::vector<std::string>& names = writer.layout().columns;
    if (row.misquoted) {
      return writer.addBadRow(
          row.line, names[std::min(*row.misquoted, width - 1)],
          row.cells[std::min(*row.misquoted, row.cells.size() - 1)],
          fmt::format("expected a closing quote at the end of the cell, within {} MiB, and any "
                      "quote inside it doubled",
                      kMostQuotedBytes >> 20));
    }
    const size_t count = row.cells.size();
    writer.addBadRow(
        row.line, {}, row.text,
        fmt::format("expected {} cells, not {}{}", width, count,
                    count < width ? fmt::format(": the row ends before column '{}'", names[count])
                                  : ": a cell that holds the delimiter needs quotes"));
  }
};

/// Takes Excel's hint, a first line such as "sep=;".
char takeDelimiterLine(TextInput& input) {
  std::string_view rest = input.lines();
  std::string_view line = takeUntil(rest, '\n');
  takePrefix(line, "\"");
  if (line.size() < 5 || !equalsInAnyCase(line.substr(0, 4), "sep=") ||
      line.find_first_not_of(std::string{line[4], '"', ' '}, 4) != std::string_view::npos) {
    return 0;
  }
  const char delimiter = line[4];
  input.take(input.lines().size() - rest.size());
  return delimiter;
}

char chooseDelimiter(TextInput& input, const Settings& settings, const std::string& format) {
  const char hinted = takeDelimiterLine(input);
  if (settings.delimiter != 0) return settings.delimiter;
  if (hinted != 0) return hinted;
  if (format == "tsv" && contains(input.lines(), '\t')) return '\t';
  if (const char found = findDelimiter(input.lines()); found != 0) return found;
  return format == "tsv" ? '\t' : ',';
}

/// Drops comments and titles, and says whether a header is then first.
bool skipToHeader(HeadRows& rows, const Settings& settings, const std::string& file) {
  const bool mayHaveHeader = settings.header.value_or(settings.names.empty());
  if (!settings.skipLines) {
    const size_t width = usualWidth(rows);
    while (rows.size() > 1 && rows[0].text.starts_with('#') && rows[0].cells.size() != width) {
      rows = rows.subspan(1);
    }
    if (const size_t titles = mayHaveHeader ? findHeader(rows) : 0; titles > 0) {
      rows = rows.subspan(titles);
      warnOnce(fmt::format("{}: line {} is the header, and what is above it is skipped", file,
                           rows[0].line));
    }
  }
  return mayHaveHeader && (settings.header == true || beginsWithNames(rows));
}

/// Leaves out the last columns if they have neither names nor values.
size_t widthUnder(const TableRow& header, HeadRows body) {
  const size_t named = header.usedCells();
  const bool hasMore = std::ranges::any_of(body, [&](const TableRow& row) {
    return row.cells.size() == header.cells.size() && row.usedCells() > named;
  });
  return hasMore ? header.cells.size() : named;
}

void nameColumns(const TableRow& header, size_t width, Layout& layout) {
  std::vector<std::string>& names = layout.columns;
  names.assign(header.cells.begin(), header.cells.begin() + width);
  if (names[0].starts_with("# ") && !header.text.starts_with('"') &&
      !contains(names[0].substr(2), ' ')) {
    names[0].erase(0, 2);  // as numpy.savetxt writes it
  }
  std::unordered_map<std::string, std::pair<int, int>> uses;  // in all, and so far
  for (size_t i = 0; i < width; ++i) {
    if (names[i].empty()) names[i] = fmt::format("unnamed_{}", i + 1);
    ++uses[names[i]].first;
  }
  layout.origin = fmt::format(
      "Line {} was taken for the header; if it is not, set `skip_lines`, `header` or `delimiter`",
      header.line);
  for (std::string& name : names) {
    auto& [all, soFar] = uses[name];
    if (all == 1) continue;
    layout.origin = fmt::format("The header on line {} has '{}' {} times, so they are numbered",
                                header.line, name, all);
    name += fmt::format(".{}", ++soFar);
  }
}

/// Columns that go by position must be those of training, but for answers at the end.
void checkWidth(size_t width, const Training& training) {
  bool fits = width <= training.width;
  for (size_t lacking = width + 1; fits && lacking <= training.width; ++lacking) {
    fits = std::ranges::count(training.answers, std::to_string(lacking)) > 0;
  }
  require(fits || training.width == 0,
          "it has no header and {} column(s); expected the {} of training, which go by position. "
          "Give their numbers in training as `names`, such as --names=2,3",
          width, training.width);
}

void numberColumns(HeadRows rows, const Settings& settings, Layout& layout) {
  size_t width = usualWidth(rows);
  const auto endsEmpty = [&](const TableRow& row) { return row.usedCells() < width; };
  if (width > 1 && width != settings.training.width && std::ranges::all_of(rows, endsEmpty))
    --width;
  if (settings.names.empty()) checkWidth(width, settings.training);
  for (size_t i = 1; i <= width; ++i) layout.columns.push_back(std::to_string(i));
  layout.origin = fmt::format(
      "Line {} was taken for data; set `header` if it names the columns, or else `names`",
      rows[0].line);
}

}  // namespace

std::unique_ptr<TextFormat> openTable(TextInput& input, const Settings& settings, Layout& layout) {
  auto format = std::make_unique<TableFormat>();
  Dialect& dialect = layout.dialect;
  dialect.delimiter = chooseDelimiter(input, settings, dialect.format);
  dialect.format = dialect.delimiter == '\t' ? "tsv" : "csv";
  format->syntax.delimiter = dialect.delimiter;

  std::pmr::monotonic_buffer_resource memory;
  const std::vector<TableRow> head =
      firstRows(input.lines(), input.lineNumber(), format->syntax, memory, kHeadRows);
  require(!head.empty(), "the file has no rows, only delimiters");
  HeadRows rows = head;
  dialect.hasHeader = skipToHeader(rows, settings, layout.file);
  const TableRow& first = rows[0];
  const HeadRows body = rows.subspan(dialect.hasHeader ? 1 : 0);
  require(first.cells.size() <= kMostColumns, "line {} has more than the limit of {} columns",
          first.line, kMostColumns);

  if (dialect.hasHeader) {
    require(!first.misquoted, "the header on line {} has a quote that does not enclose its cell",
            first.line);
    nameColumns(first, widthUnder(first, body), layout);
    format->header.assign(first.cells.begin(), first.cells.begin() + first.usedCells());
  } else {
    numberColumns(rows, settings, layout);
    format->header = settings.names;
  }
  if (!settings.names.empty()) {
    layout.columns = settings.names;
    layout.origin = "The config's `names` gave these";
  }
  format->width = format->syntax.width = layout.columns.size();
  format->mostCells = std::max({format->width, first.cells.size(), usualWidth(body)});
  findSpellings(body, dialect);
  // A file with commas between its cells is not spelt as one with decimal commas was.
  if (dialect.decimal == 0 && settings.training.decimal != dialect.delimiter) {
    dialect.decimal = settings.training.decimal;
  }
  if (settings.decimal != 0) dialect.decimal = settings.decimal;

  input.take((dialect.hasHeader ? first.text.end() + 1 : first.text.begin()) -
             input.lines().begin());
  return format;
}

}  // namespace paddle::formats
