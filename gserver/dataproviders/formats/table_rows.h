#pragma once

#include <memory_resource>
#include <optional>
#include <string_view>
#include <vector>

namespace paddle::formats {

constexpr size_t kMostQuotedBytes = 16 << 20;

struct TableSyntax {
  char delimiter = ',';
  /// The cells of a row, if that is known.
  size_t width = 0;

  /// The length of some whole rows that `lines` begins with; 0 if it takes more lines to tell.
  size_t wholeRows(std::string_view lines, bool endsFile = false) const;
};

struct TableRow {
  int64_t line = 0;
  std::string_view text;
  /// Without quotes or the spaces around them. There is at most one more than the limit of columns.
  std::vector<std::string_view> cells;
  /// The first cell whose quotes do not enclose it.
  std::optional<size_t> misquoted;

  /// The cells up to the last that is not empty.
  size_t usedCells() const;
};

/// Splits whole lines, which have padding after them, into rows.
class TableRows {
 public:
  /// Cells with doubled quotes are rewritten in `memory`.
  TableRows(std::string_view lines, int64_t firstLine, const TableSyntax& syntax,
            std::pmr::memory_resource& memory)
      : at_(lines.begin()), end_(lines.end()), line_(firstLine), syntax_(syntax), memory_(memory) {}

  /// Fills `row` with the next that is not blank; false if there is none.
  bool next(TableRow& row);
  /// The lines so far that were blank but for delimiters.
  const std::vector<int64_t>& emptyRows() const { return emptyRows_; }

 private:
  void split(TableRow& row);
  std::string_view unquote(std::string_view content);

  const char* at_;
  const char* end_;
  int64_t line_;
  TableSyntax syntax_;
  std::pmr::memory_resource& memory_;
  std::vector<int64_t> emptyRows_;
};

}  // namespace paddle::formats
