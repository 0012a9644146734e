#include "gserver/dataproviders/formats/cell_values.h"

#include <chrono>
#include <cmath>

#include "gserver/dataproviders/formats/scan.h"
#include "utils/error.h"

namespace paddle {
namespace {

using namespace formats;

constexpr size_t kMostNumberBytes = 400;

std::string_view takeWhile(std::string_view& text, auto belongs) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, belongs));
  text.remove_prefix(taken.size());
  return taken;
}

bool takeGroupMark(std::string_view& text, char decimal) {
  const std::array<std::string_view, 6> marks = {
      decimal == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"};
  return std::ranges::any_of(marks, [&](std::string_view mark) { return takePrefix(text, mark); });
}

/// A finite number as people write it, with this decimal mark.
std::optional<double> readSpelled(std::string_view text, char decimal) {
  if (text.size() > kMostNumberBytes) return std::nullopt;
  std::array<char, kMostNumberBytes> plain;
  char* end = plain.data();
  if (takePrefix(text, "-") || takePrefix(text, "\u2212")) {
    *end++ = '-';
  } else {
    takePrefix(text, "+");
  }
  std::string_view group = takeWhile(text, isDigit);
  const bool canGroup = !group.empty() && group.size() <= 3 && group[0] != '0';
  end = std::ranges::copy(group, end).out;
  bool isGrouped = false;
  while (canGroup && takeGroupMark(text, decimal)) {
    isGrouped = true;
    group = takeWhile(text, isDigit);
    // India groups by two, all but the last three digits.
    if (group.size() != 3 && (group.size() != 2 || decimal != '.')) return std::nullopt;
    end = std::ranges::copy(group, end).out;
  }
  if (isGrouped && group.size() != 3) return std::nullopt;
  if (takePrefix(text, {&decimal, 1})) *end++ = '.';
  if (contains(text, '.')) return std::nullopt;
  end = std::ranges::copy(text, end).out;
  double value = 0;
  if (!readNumber({plain.data(), end}, value) || !std::isfinite(value)) return std::nullopt;
  return value;
}

/// Where semicolons separate cells, a point may well group thousands.
bool trustsPoints(const Dialect& dialect) {
  return dialect.decimal == '.' || (dialect.decimal == 0 && dialect.delimiter != ';');
}

struct DateParts {
  std::array<std::string_view, 3> parts;
  char separator = 0;
};

bool isLetter(char letter) { return lowered(letter) >= 'a' && lowered(letter) <= 'z'; }

DateParts takeDateParts(std::string_view& text) {
  DateParts date;
  for (std::string_view& part : date.parts) {
    const auto gap = takeWhile(text, [](char letter) { return contains("-/., ", letter); });
    if (!gap.empty()) date.separator = gap[0];
    part = takeWhile(text, !text.empty() && isDigit(text[0]) ? isDigit : isLetter);
  }
  return date;
}

/// Negative unless it is a few digits.
int toInt(std::string_view digits) {
  int value = -1;
  if (digits.size() <= 4) std::from_chars(digits.begin(), digits.end(), value);
  return value;
}

int toMonth(std::string_view text) {
  static constexpr std::array<std::string_view, 12> kMonths = {
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  for (int i = 0; i < 12 && text.size() >= 3; ++i) {
    if (equalsInAnyCase(text, kMonths[i].substr(0, text.size()))) return i + 1;
  }
  return toInt(text);
}

char orderOf(const DateParts& date) {
  const auto& [first, second, year] = date.parts;
  if (year.size() != 4 || first.size() > 2 || !isDigits(first) || !isDigits(second)) return 0;
  if ((toInt(first) > 12) == (toInt(second) > 12)) return 0;
  return toInt(first) > 12 ? 'd' : 'm';
}

bool isDayFirst(const DateParts& date, const Dialect& dialect) {
  const auto& [first, second, year] = date.parts;
  if (!isDigits(first) || !isDigits(second)) return isDigits(first);
  if (dialect.dateOrder != 0) return dialect.dateOrder == 'd';
  if (const char order = orderOf(date); order != 0) return order == 'd';
  require(date.separator == '.' || toInt(first) == toInt(second),
          "expected a date such as 2024-01-31: the file does not tell whether the day or the month "
          "comes first");
  return true;
}

std::optional<double> takeDate(std::string_view& text, const Dialect& dialect) {
  const DateParts date = takeDateParts(text);
  auto [year, month, day] = date.parts;
  if (year.size() != 4 || !isDigits(year)) {
    std::swap(year, day);
    if (year.size() != 4 || !isDigits(year)) return std::nullopt;
    if (!isDayFirst(date, dialect)) std::swap(month, day);
  }
  if (day.empty()) day = "1";
  if (toMonth(month) < 1 || toMonth(month) > 12 || toInt(day) < 1 || toInt(day) > 31) {
    return std::nullopt;
  }
  const auto civil = std::chrono::year(toInt(year)) / toMonth(month) / toInt(day);
  if (!civil.ok()) return std::nullopt;
  return double(std::chrono::sys_seconds(std::chrono::sys_days(civil)).time_since_epoch().count());
}

/// The seconds that a zone such as "Z" or "+05:30" is ahead.
std::optional<int> readZone(std::string_view text) {
  if (!takePrefix(text, "Z") && !takePrefix(text, "UTC")) takePrefix(text, "GMT");
  if (text.empty()) return 0;
  const int sign = takePrefix(text, "-") ? -1 : takePrefix(text, "+") ? 1 : 0;
  if (sign == 0 || text.size() < 2 || !isDigits(text.substr(0, 2))) return std::nullopt;
  const int hours = toInt(text.substr(0, 2));
  text.remove_prefix(2);
  takePrefix(text, ":");
  if (!text.empty() && (text.size() != 2 || !isDigits(text))) return std::nullopt;
  return sign * (hours * 3600 + std::max(0, toInt(text)) * 60);
}

/// What follows a date, in seconds after its midnight in UTC.
std::optional<double> readClock(std::string_view text) {
  if (text.empty()) return 0;
  takeWhile(text, [](char letter) { return contains("T, ", letter); });
  int hours = toInt(takeWhile(text, isDigit));
  const int minutes = takePrefix(text, ":") ? toInt(takeWhile(text, isDigit)) : -1;
  double seconds = 0;
  const auto isOfSeconds = [](char letter) { return isDigit(letter) || letter == '.'; };
  if (takePrefix(text, ":") && !readNumber(takeWhile(text, isOfSeconds), seconds)) return {};
  text = trimmed(text);
  if (const auto half = text.substr(0, 2);
      equalsInAnyCase(half, "am") || equalsInAnyCase(half, "pm")) {
    if (hours < 1 || hours > 12) return std::nullopt;
    hours = hours % 12 + (lowered(half[0]) == 'p' ? 12 : 0);
    text = trimmed(text.substr(2));
  }
  const std::optional<int> zone = readZone(text);
  if (!zone || hours < 0 || hours > 24 || minutes < 0 || minutes > 59 || seconds >= 61) return {};
  return hours * 3600 + minutes * 60 + seconds - *zone;
}

}  // namespace

bool isMissing(std::string_view text) {
  static constexpr std::array<std::string_view, 10> kSpellings = {
      "", "na", "n/a", "nan", "-nan", "null", "?", "#n/a", "<na>", "\\n"};
  text = trimmed(text);
  return text.size() <= 4 && std::ranges::any_of(kSpellings, [&](std::string_view spelling) {
           return equalsInAnyCase(text, spelling);
         });
}

std::optional<double> tryNumber(std::string_view text, const Dialect& dialect) {
  text = trimmed(text);
  if (double value = 0;
      readNumber(text, value) && (trustsPoints(dialect) || !contains(text, '.'))) {
    return std::isfinite(value) ? std::optional(value) : std::nullopt;
  }
  if (equalsInAnyCase(text, "true")) return 1;
  if (equalsInAnyCase(text, "false")) return 0;
  if (text.empty() || isLetter(text[0])) return std::nullopt;
  if (dialect.decimal != 0) return readSpelled(text, dialect.decimal);
  const std::optional<double> withPoint = readSpelled(text, '.');
  const std::optional<double> withComma = readSpelled(text, ',');
  if (withPoint && withComma && withPoint != withComma) return std::nullopt;
  return withPoint ? withPoint : withComma;
}

std::optional<double> toNumber(std::string_view text, const Dialect& dialect) {
  if (const std::optional<double> value = tryNumber(text, dialect)) return value;
  text = trimmed(text);
  if (isMissing(text) || text == "None") return std::nullopt;
  const bool fitsPoint = readSpelled(text, '.').has_value();
  const bool fitsComma = readSpelled(text, ',').has_value();
  require(!fitsPoint || !fitsComma,
          "expected a number that reads only one way; set `decimal` to \".\" or \",\"");
  require(!fitsPoint && !fitsComma,
          "expected a number with a decimal {}; to read the other mark, set `decimal`",
          fitsComma ? "point" : "comma");
  fail("expected a {}number", isNumber(text) ? "finite " : "");
}

std::optional<double> toTime(std::string_view text, const Dialect& dialect) {
  if (isMissing(text)) return std::nullopt;
  if (const std::optional<double> number = tryNumber(text, dialect)) return number;
  text = trimmed(text);
  const std::optional<double> date = takeDate(text, dialect);
  const std::optional<double> clock = readClock(text);
  require(date && clock, "expected a number, or a date such as 2024-01-31 or 2024-01-31 14:30:00");
  return *date + *clock;
}

char dateOrderOf(std::string_view text) {
  if (text.size() < 8 || !isDigit(text[0])) return 0;
  const DateParts date = takeDateParts(text);
  return date.separator == '/' || date.separator == '-' ? orderOf(date) : '\0';
}

}  // namespace paddle
