#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "gserver/dataproviders/columns/packed_rows.h"

namespace paddle {

/// Shuffles a stream in bounded memory. Each sample goes to a random pile, and whenever the buffer
/// is full the next pile in turn is shuffled and given out. A pile is small enough for the CPU's
/// cache, output keeps pace with input, and a stream that fits is shuffled perfectly.
class ShuffleBuffer {
 public:
  ShuffleBuffer(size_t mostBytes, const Random& random, std::function<void(PackedRows)> give)
      : mostBytes_(mostBytes), engine_(random.key()), give_(std::move(give)) {}

  void add(PackedRows sample) {
    Pile& pile = piles_[engine_() % kPiles];
    if (pile.pages.empty() ||
        pile.pages.back().capacity() - pile.pages.back().size() < sample.size()) {
      pile.pages.emplace_back().reserve(sample.size() > kPageWords / 4 ? sample.size()
                                                                       : kPageWords);
    }
    Words& page = pile.pages.back();
    page.insert(page.end(), sample.begin(), sample.end());
    pile.samples.push_back(PackedRows(page).last(sample.size()));
    bytes_ += bytesOf(sample);
    while (bytes_ > mostBytes_) giveNextPile();
  }

  void flush() {
    while (bytes_ > 0) giveNextPile();
  }

  bool hasOverflowed() const { return pilesGiven_ > 0; }

 private:
  static constexpr size_t kPiles = 32;
  static constexpr size_t kLookAhead = 8;
  /// Small enough for malloc to reuse pages, and not map each anew.
  static constexpr size_t kPageWords = 8192;

  struct Pile {
    std::vector<Words> pages;
    std::vector<PackedRows> samples;
  };

  static size_t bytesOf(PackedRows sample) { return sample.size_bytes() + 2 * sizeof(void*); }

  /// Not std::shuffle, whose result differs between standard libraries.
  void giveNextPile() {
    Pile pile = std::exchange(piles_[pilesGiven_++ % kPiles], {});
    std::vector<PackedRows>& samples = pile.samples;
    for (size_t left = samples.size(); left > 1; --left) {
      std::swap(samples[left - 1], samples[engine_() % left]);
    }
    for (size_t i = 0; i < samples.size(); ++i) {
      const PackedRows soon = samples[std::min(i + kLookAhead, samples.size() - 1)];
      __builtin_prefetch(&soon.front());
      __builtin_prefetch(&soon[soon.size() / 2]);
      __builtin_prefetch(&soon.back());
      bytes_ -= bytesOf(samples[i]);
      give_(samples[i]);
    }
  }

  size_t mostBytes_;
  std::mt19937_64 engine_;
  std::function<void(PackedRows)> give_;
  std::array<Pile, kPiles> piles_;
  size_t bytes_ = 0;
  size_t pilesGiven_ = 0;
};

}  // namespace paddle
