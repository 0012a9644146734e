// What the text of a cell means. Spaces around it never count. An Error says only what was
// expected, such as "expected a number": it is the `problem` of a BadRow.
#pragma once

#include <optional>
#include <string_view>

#include "gserver/dataproviders/formats/records.h"

namespace paddle {

/// Empty, or a spelling of that, such as NA, N/A, NaN, null or ?.
bool isMissing(std::string_view text);

/// Nothing if it is missing. It may group thousands, and have the dialect's decimal mark; true and
/// false are 1 and 0. An Error if it is ambiguous, infinite or no number.
std::optional<double> toNumber(std::string_view text, const Dialect& dialect);
/// The same, but nothing in place of an Error, and fast on text that is no number.
std::optional<double> tryNumber(std::string_view text, const Dialect& dialect);

/// A date, with or without a time of day, in seconds since 1970; a plain number is itself. Nothing
/// if it is missing. An Error if it is ambiguous or no time.
std::optional<double> toTime(std::string_view text, const Dialect& dialect);

/// 'd' or 'm' if it is a date that only reads with the day or the month first; otherwise 0.
char dateOrderOf(std::string_view text);

}  // namespace paddle
