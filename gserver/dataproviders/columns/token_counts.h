#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace paddle {

/// How often strings occur, in bounded memory: when there are too many, the rarest are forgotten.
class TokenCounts {
 public:
  struct Entry {
    std::string_view token;
    int64_t count;
  };

  /// The counts are exact while there are at most `capacity` strings.
  explicit TokenCounts(size_t capacity) : capacity_(capacity) {}

  void add(std::string_view token) {
    if (const auto found = counts_.find(token); found != counts_.end()) {
      ++found->second;
      return;
    }
    if (counts_.size() >= capacity_) forgetRarest();
    counts_.emplace(token, 1);
  }

  size_t size() const { return counts_.size(); }
  int64_t of(std::string_view token) const {
    const auto found = counts_.find(token);
    return found == counts_.end() ? 0 : found->second;
  }

  /// The commonest first, and equally common ones sorted.
  std::vector<Entry> entries() const {
    std::vector<Entry> all;
    all.reserve(counts_.size());
    for (const auto& [token, count] : counts_) all.push_back({token, count});
    std::ranges::sort(all, [](const Entry& a, const Entry& b) {
      return a.count != b.count ? a.count > b.count : a.token < b.token;
    });
    return all;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void forgetRarest() {
    for (int64_t most = 1; counts_.size() > capacity_ / 2; most *= 2) {
      std::erase_if(counts_, [&](const auto& entry) { return entry.second <= most; });
    }
  }

  size_t capacity_;
  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> counts_;
};

/// The ids of a fitted list of strings, which must outlive this.
class TokenIds {
 public:
  static constexpr int64_t kAbsent = -1;

  explicit TokenIds(const auto& tokens) {
    ids_.reserve(tokens.size());
    int64_t id = 0;
    for (const std::string& token : tokens) ids_.emplace(token, id++);
  }

  int64_t operator[](std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? kAbsent : found->second;
  }

 private:
  std::unordered_map<std::string_view, int64_t> ids_;
};

}  // namespace paddle
