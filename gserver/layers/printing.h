#pragma once

// Values as text for the log.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gserver/argument.h"

namespace paddle {

/// A line for each row, with a space after each number.
std::string matrixText(const Tensor& matrix);
/// "[1 2 3 ]", as a line.
std::string integersText(std::span<const int64_t> numbers);
/// Each part that the argument has, under a heading such as "value:" or "sequence pos:".
std::vector<std::string> partsAsText(const Argument& argument);

/// Logs all of a text, in several messages if one would be cut short.
void logText(std::string_view text);

}  // namespace paddle
