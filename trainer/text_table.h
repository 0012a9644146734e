#pragma once

#include <set>
#include <string>
#include <vector>

namespace paddle {

using TableRow = std::vector<std::string>;

/// So that a name cannot break a line or command the terminal.
std::string printable(std::string text);

/// The columns `numbers` are aligned to the right. An overlong cell pushes its own row only.
std::string asTable(const std::vector<TableRow>& rows, const std::set<size_t>& numbers);

}  // namespace paddle
