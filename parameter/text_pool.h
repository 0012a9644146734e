#pragma once

#include <string_view>
#include <vector>

#include "utils/growing_array.h"

namespace paddle {

/// Many short strings, each known by one word that holds its place and its length. The room of a
/// string that is removed goes to the next one of about that length.
class TextPool {
 public:
  static constexpr size_t kLongest = 0xFFFF;

  static int64_t roomFor(std::string_view text) { return int64_t(8 * wordsFor(text.size())); }

  int64_t bytesInUse() const { return bytesInUse_; }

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
      place = words_.size();
      words_.extend(int64_t(words));
    }
    text.copy(reinterpret_cast<char*>(&words_[place]), text.size());
    bytesInUse_ += roomFor(text);
    return uint64_t(place) << 16 | text.size();
  }

  void remove(uint64_t handle) {
    const std::string_view text = (*this)[handle];
    bytesInUse_ -= roomFor(text);
    words_[placeOf(handle)] = std::exchange(firstFree_[wordsFor(text.size())], placeOf(handle));
  }

 private:
  static size_t wordsFor(size_t bytes) { return std::max<size_t>(1, (bytes + 7) / 8); }
  static int64_t placeOf(uint64_t handle) { return int64_t(handle >> 16); }

  GrowingArray<int64_t> words_{1};  // place 0 ends a list of free places
  std::vector<int64_t> firstFree_;  // by length in words; each free place holds the next
  int64_t bytesInUse_ = 0;
};

}  // namespace paddle
