// Small steps of parsing, inline because they run for every cell.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "utils/files.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace paddle::formats {

inline bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }
inline bool isSpace(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }
inline char lowered(char letter) { return letter >= 'A' && letter <= 'Z' ? letter + 32 : letter; }

inline bool isDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, isDigit);
}

inline bool contains(std::string_view text, const auto& part) {
  return text.find(part) != std::string_view::npos;
}

inline bool equalsInAnyCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lowered, lowered);
}

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && isSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && isSpace(text.back())) text.remove_suffix(1);
  return text;
}

inline bool takePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Takes what comes before the first `end`, and drops that too.
inline std::string_view takeUntil(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

/// Empty when only spaces are left.
inline std::string_view takeWord(std::string_view& text) {
  const char* begin = text.begin();
  while (begin != text.end() && isSpace(*begin)) ++begin;
  const char* end = begin;
  while (end != text.end() && !isSpace(*end)) ++end;
  text = {end, text.end()};
  return {begin, end};
}

/// The first lines of `text` that are not blank, without the spaces around them.
inline std::vector<std::string_view> firstLines(std::string_view text, size_t most = 200) {
  std::vector<std::string_view> lines;
  while (!text.empty() && lines.size() < most) {
    if (const auto line = trimmed(takeUntil(text, '\n')); !line.empty()) lines.push_back(line);
  }
  return lines;
}

/// The first of `wanted` from `at` on. There must be one, with 15 readable bytes after it.
inline const char* findAny(const char* at, auto... wanted) {
#ifdef __SSE2__
  for (;; at += sizeof(__m128i)) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
    const auto found =
        unsigned(_mm_movemask_epi8((_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted)) | ...)));
    if (found != 0) return at + std::countr_zero(found);
  }
#else
  while (((*at != wanted) && ...)) ++at;
  return at;
#endif
}

/// Whether all of `text` is a number as programs write them, which may be infinite or NaN.
inline bool readNumber(std::string_view text, double& value) {
  // Up to 15 digits and a power of ten are exact, so their quotient is rounded correctly.
  static constexpr std::array<double, 15> kPowers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.empty()) return false;
  const bool isNegative = text.front() == '-';
  const char* first = text.begin() + (isNegative || text.front() == '+' ? 1 : 0);
  if (first == text.end() || *first == '-') return false;
  if (text.end() - first <= std::ssize(kPowers) && isDigit(*first)) {
    const char* at = first;
    int64_t digits = 0;
    while (at != text.end() && isDigit(*at)) digits = digits * 10 + (*at++ - '0');
    if (at != text.end() && *at == '.') ++at;
    const char* fraction = at;
    while (at != text.end() && isDigit(*at)) digits = digits * 10 + (*at++ - '0');
    value = double(isNegative ? -digits : digits) / kPowers[at - fraction];
    if (at == text.end()) return true;
  }
  const auto [end, error] = std::from_chars(isNegative ? text.begin() : first, text.end(), value);
  return error == std::errc() && end == text.end();
}

inline bool isNumber(std::string_view text) {
  double ignored = 0;
  return readNumber(text, ignored);
}

}  // namespace paddle::formats
