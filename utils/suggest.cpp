#include "utils/suggest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace paddle {
namespace {

constexpr size_t kMostSuggested = 3;
constexpr size_t kMostListed = 24;
constexpr size_t kLongestCompared = 200;

std::string folded(std::string_view name) {
  std::string result(name.substr(0, kLongestCompared));
  for (char& c : result) c = c == '-' ? '_' : std::tolower(static_cast<unsigned char>(c));
  return result;
}

/// Insertions, deletions, substitutions and swaps of neighbours.
size_t editDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> twoBack(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> current(b.size() + 1);
  std::iota(previous.begin(), previous.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    current[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      current[j] = std::min(
          {previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        current[j] = std::min(current[j], twoBack[j - 2] + 1);
      }
    }
    twoBack.swap(previous);
    previous.swap(current);
  }
  return previous.back();
}

}  // namespace

std::vector<std::string> nearMatches(std::string_view name, const std::vector<std::string>& known) {
  const std::string typed = folded(name);
  std::vector<std::pair<size_t, std::string>> ranked;
  for (const std::string& candidate : known) {
    const std::string other = folded(candidate);
    const size_t distance = editDistance(typed, other);
    const bool nested = std::min(typed.size(), other.size()) >= 2 &&
                        (typed.starts_with(other) || other.find(typed) != std::string::npos);
    if (nested || distance <= std::max<size_t>(1, typed.size() / 3)) {
      ranked.emplace_back(distance, candidate);
    }
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::string> matches;
  for (const auto& [distance, candidate] : ranked) {
    if (matches.size() < kMostSuggested) matches.push_back(candidate);
  }
  return matches;
}

std::string unknownName(std::string_view what, std::string_view name,
                        const std::vector<std::string>& known) {
  std::string start = fmt::format("unknown {} '{}'", what, name);
  if (const auto matches = nearMatches(name, known); !matches.empty()) {
    return fmt::format("{}; did you mean '{}'?", start, fmt::join(matches, "' or '"));
  }
  if (known.empty()) return start;
  const size_t listed = std::min(known.size(), kMostListed);
  return fmt::format("{}; expected one of '{}'{}", start,
                     fmt::join(known.begin(), known.begin() + listed, "', '"),
                     listed < known.size() ? ", ..." : "");
}

}  // namespace paddle
