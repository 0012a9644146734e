#include "gserver/dataproviders/formats/table_rows.h"

#include "gserver/dataproviders/formats/scan.h"
#include "gserver/dataproviders/formats/source.h"

namespace paddle::formats {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

/// Of the quote that `text` begins with.
size_t closingQuote(std::string_view text) {
  const std::string_view reach = text.substr(0, kMostQuotedBytes);
  size_t at = reach.find('"', 1);
  while (at != kNowhere && text[at + 1] == '"') at = reach.find('"', at + 2);
  return at;
}

/// Where the cell ends, if the quotes at 0 and `closing` enclose all of it.
size_t quotedCellEnd(std::string_view text, size_t closing, const TableSyntax& syntax) {
  if (closing == kNowhere) return kNowhere;
  size_t end = closing + 1;
  while (text[end] == ' ' && syntax.delimiter != ' ') ++end;
  if (text[end] != syntax.delimiter && text[end] != '\n') return kNowhere;
  // Many tab-separated files never quote, and two stray quotes must not swallow the rows between.
  const std::string_view content = text.substr(0, closing);
  if (syntax.delimiter == '\t' && syntax.width > 1 && contains(content, '\n') &&
      std::ranges::count(content, '\t') + 1 >= syntax.width) {
    return kNowhere;
  }
  return end;
}

bool beginsCell(std::string_view lines, size_t at, char delimiter) {
  while (at > 0 && lines[at - 1] == ' ' && delimiter != ' ') --at;
  return at == 0 || lines[at - 1] == delimiter || lines[at - 1] == '\n';
}

}  // namespace

size_t TableSyntax::wholeRows(std::string_view lines, bool endsFile) const {
  // The search for a closing quote may have read millions of rows, too many to parse at once.
  constexpr size_t kEnoughBytes = 3 * kChunkBytes;
  size_t whole = 0;
  for (size_t from = 0;;) {
    const size_t quote = lines.find('"', from);
    const size_t enough = lines.substr(0, quote).find('\n', std::max(from, kEnoughBytes));
    if (enough != kNowhere) return enough + 1;
    if (quote == kNowhere) return lines.size();
    if (const size_t end = lines.substr(from, quote - from).rfind('\n'); end != kNowhere) {
      whole = from + end + 1;
    }
    from = quote + 1;
    if (!beginsCell(lines, quote, delimiter)) continue;
    const std::string_view rest = lines.substr(quote);
    const size_t closing = closingQuote(rest);
    if (closing == kNowhere && !endsFile && rest.size() < kMostQuotedBytes) return whole;
    if (const size_t end = quotedCellEnd(rest, closing, *this); end != kNowhere) from = quote + end;
  }
}

size_t TableRow::usedCells() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

bool TableRows::next(TableRow& row) {
  while (at_ != end_) {
    split(row);
    if (row.usedCells() > 0) return true;
    // This is how writers tell the empty value of a lone column from a blank line.
    if (syntax_.width == 1 && trimmed(row.text) == R"("")") return true;
    if (row.cells.size() > 1) emptyRows_.push_back(row.line);
  }
  return false;
}

void TableRows::split(TableRow& row) {
  const char delimiter = syntax_.delimiter;
  const char* at = at_;
  row.line = line_++;
  row.cells.clear();
  row.misquoted.reset();
  do {
    while (*at == ' ') ++at;
    std::string_view cell;
    size_t length = kNowhere;
    if (*at == '"') {
      const std::string_view rest(at, end_);
      const size_t closing = closingQuote(rest);
      length = quotedCellEnd(rest, closing, syntax_);
      if (length != kNowhere) {
        cell = unquote(rest.substr(1, closing - 1));
      } else if (delimiter != '\t' && !row.misquoted) {
        row.misquoted = row.cells.size();
      }
    }
    if (length == kNowhere) {
      cell = {at, findAny(at, delimiter, '\n')};
      length = cell.size();
    }
    at += length;
    if (row.cells.size() <= kMostColumns) row.cells.push_back(trimmed(cell));
  } while (*at++ != '\n');
  row.text = {at_, at - 1};
  at_ = at;
}

std::string_view TableRows::unquote(std::string_view content) {
  if (findAny(content.begin(), '"', '\n') == content.end()) return content;
  line_ += std::ranges::count(content, '\n');
  auto* copy = static_cast<char*>(memory_.allocate(content.size(), 1));
  size_t length = 0;
  for (size_t i = 0; i < content.size(); i += content[i] == '"' ? 2 : 1)
    copy[length++] = content[i];
  return {copy, length};
}

}  // namespace paddle::formats
