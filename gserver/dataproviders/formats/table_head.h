// What the first rows of a CSV or TSV file tell about it.
#pragma once

#include <span>

#include "gserver/dataproviders/formats/records.h"
#include "gserver/dataproviders/formats/table_rows.h"

namespace paddle::formats {

using HeadRows = std::span<const TableRow>;

std::vector<TableRow> firstRows(std::string_view head, int64_t firstLine, const TableSyntax& syntax,
                                std::pmr::memory_resource& memory, size_t most);

/// The commonest number of cells.
size_t usualWidth(HeadRows rows);

/// Of the comma, semicolon, tab and bar, the one that splits the rows evenly; 0 if none does.
char findDelimiter(std::string_view head);

/// The row that names the columns if any does, which is the first unless a title is above it.
size_t findHeader(HeadRows rows);
/// Whether the first row is a header, not data.
bool beginsWithNames(HeadRows rows);

/// Sets the decimal mark and the order of dates, as far as the cells tell.
void findSpellings(HeadRows rows, Dialect& dialect);

}  // namespace paddle::formats
