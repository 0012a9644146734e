#pragma once

#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "parameter/text_pool.h"
#include "utils/growing_array.h"

namespace paddle {

class StateReader;
class StateWriter;

/// A 64-bit number, or a view of a string, with its hash.
struct Key {
  /// An Error if it is too long for a key.
  static void checkLength(std::string_view text);

  static Key ofNumber(int64_t number);
  static Key ofText(std::string_view text);

  std::string_view text() const { return {characters, size_t(number)}; }

  int64_t number = 0;  ///< of a string, its length
  const char* characters = nullptr;
  uint32_t hash = 0;
};

/// Gives the keys that it holds, all numbers or all strings, the rows from 0 up. Keys are kept
/// whole, so no two ever share a row. Each costs 18 to 23 bytes beside a string's own, also while
/// the index grows.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;
  static constexpr int64_t kMostKeys = std::numeric_limits<int32_t>::max();

  explicit KeyIndex(bool holdsTexts = false) : holdsTexts_(holdsTexts) {}

  bool holdsTexts() const { return holdsTexts_; }
  int64_t size() const { return words_.size(); }
  int64_t textBytes() const { return texts_.bytesInUse(); }

  Key keyOf(int64_t row) const;
  int64_t find(const Key& key) const;
  /// The same for many keys, whose trips to memory overlap.
  void find(std::span<const Key> keys, std::span<int64_t> rows) const;

  /// These two take a key that is absent.
  int64_t add(const Key& key);
  void replace(int64_t row, const Key& key);
  /// The key of the last row moves to this one.
  void remove(int64_t row);
  /// Forgets all keys, but keeps the memory for as many.
  void clear(bool holdsTexts);

  void save(StateWriter& entries, const std::string& name) const;
  /// Into an empty index.
  void load(const StateReader& entries, const std::string& name);

 private:
  /// Open addressing with linear probing. The hash alone gives a slot's home.
  struct Slot {
    uint32_t hash;
    uint32_t rowPlusOne;  ///< 0 in a free slot
  };

  bool isAt(int64_t row, const Key& key) const;
  uint64_t store(const Key& key);

  int64_t homeOf(uint32_t hash) const { return int64_t(hash * uint64_t(slots_.size()) >> 32); }
  int64_t after(int64_t slot) const { return slot + 1 == slots_.size() ? 0 : slot + 1; }
  /// The key's slot, or else the free one where it belongs.
  int64_t slotFor(const Key& key) const;
  void release(int64_t row);
  /// False if a key is there twice.
  bool rebuildSlots();

  bool holdsTexts_;
  GrowingArray<uint64_t> words_;  // by row: the number, or the handle of the string
  TextPool texts_;
  GrowingArray<Slot> slots_{1};
};

}  // namespace paddle
