#include "trainer/text_table.h"

#include <fmt/format.h>

#include <algorithm>

namespace paddle {

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == '\x7f'; }, '?');
  return text;
}

std::string asTable(const std::vector<TableRow>& rows, const std::set<size_t>& numbers) {
  constexpr size_t kWidestColumn = 60;
  std::vector<size_t> widths(rows.front().size());
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidestColumn));
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += numbers.contains(i) ? fmt::format("{:>{}}  ", row[i], widths[i])
                                  : fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace paddle
