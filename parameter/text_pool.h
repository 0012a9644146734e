#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>
#include <vector>

#include "utils/growing_array.h"

namespace paddle {

/// Many short strings, each known by one word that holds its place and its length. The room of a
/// string that is removed goes to the next one of about that length, or else is closed up by
/// `tidy`.
class TextPool {
 public:
  static constexpr size_t kLongest = 0xFFFF;

  static int64_t roomFor(std::string_view text) { return int64_t(8 * wordsFor(text.size())); }

  int64_t bytesInUse() const { return bytesInUse_; }
  /// With the free room between the strings.
  int64_t bytesSpanned() const { return 8 * (end_ - 1); }

  std::string_view operator[](uint64_t handle) const {
    return {reinterpret_cast<const char*>(&words_[placeOf(handle)]), handle & kLongest};
  }

  uint64_t add(std::string_view text) {
    const size_t words = wordsFor(text.size());
    if (words >= firstFree_.size()) firstFree_.resize(words + 1);
    int64_t place = firstFree_[words];
    if (place != 0) {
      firstFree_[words] = words_[place];
    } else {
      place = std::exchange(end_, end_ + int64_t(words));
      if (end_ > words_.size()) words_.extend(end_ - words_.size());
    }
    text.copy(reinterpret_cast<char*>(&words_[place]), text.size());
    bytesInUse_ += roomFor(text);
    return handleOf(place, text.size());
  }

  void remove(uint64_t handle) {
    const std::string_view text = (*this)[handle];
    bytesInUse_ -= roomFor(text);
    words_[placeOf(handle)] = std::exchange(firstFree_[wordsFor(text.size())], placeOf(handle));
  }

  /// Closes the gaps once they pass a quarter of the room in use. `handles` are those of all the
  /// strings, and are renewed.
  void tidy(GrowingArray<uint64_t>& handles) {
    constexpr int64_t kHarmlessBytes = 4096;
    if (bytesSpanned() - bytesInUse_ <= bytesInUse_ / 4 + kHarmlessBytes) return;
    std::vector<uint32_t> byPlace(handles.size());
    std::iota(byPlace.begin(), byPlace.end(), 0);
    std::ranges::sort(byPlace, {}, [&](uint32_t i) { return handles[i]; });
    std::ranges::fill(firstFree_, 0);
    end_ = 1;
    for (const uint32_t i : byPlace) {
      const std::string_view text = (*this)[handles[i]];
      std::memmove(&words_[end_], text.data(), text.size());
      handles[i] = handleOf(end_, text.size());
      end_ += int64_t(wordsFor(text.size()));
    }
  }

 private:
  static uint64_t handleOf(int64_t place, size_t length) { return uint64_t(place) << 16 | length; }
  static size_t wordsFor(size_t bytes) { return std::max<size_t>(1, (bytes + 7) / 8); }
  static int64_t placeOf(uint64_t handle) { return int64_t(handle >> 16); }

  GrowingArray<int64_t> words_{1};  // place 0 ends a list of free places
  std::vector<int64_t> firstFree_;  // by length in words; each free place holds the next
  int64_t end_ = 1;
  int64_t bytesInUse_ = 0;
};

}  // namespace paddle
