#include "parameter/key_index.h"

#include <xxhash.h>

#include <array>
#include <cstring>

#include "parameter/state_file.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// The shares of the slots that are taken just after the index has grown, and just before.
constexpr double kLeastLoad = 8.0 / 15;
constexpr double kMostLoad = 0.8;

/// So many keys have their memory on its way at once.
constexpr size_t kGroup = 32;

template <class T>
T takeFrom(std::string_view& bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace

Key Key::ofNumber(int64_t number) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio
  uint64_t mixed = number;
  for (int round = 0; round < 2; ++round) mixed = (mixed ^ mixed >> 32) * kOdd;
  return {.number = number, .hash = uint32_t(mixed >> 32)};
}

void Key::checkLength(std::string_view text) {
  require(text.size() <= TextPool::kLongest, "a key has {} bytes; the limit is {}", text.size(),
          TextPool::kLongest);
}

Key Key::ofText(std::string_view text) {
  checkLength(text);
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the length goes with it
  return {std::ssize(text), text.data(), uint32_t(XXH3_64bits(text.data(), text.size()))};
}

Key KeyIndex::keyOf(int64_t row) const {
  return holdsTexts_ ? Key::ofText(texts_[words_[row]]) : Key::ofNumber(int64_t(words_[row]));
}

bool KeyIndex::isAt(int64_t row, const Key& key) const {
  return holdsTexts_ ? texts_[words_[row]] == key.text() : int64_t(words_[row]) == key.number;
}

uint64_t KeyIndex::store(const Key& key) {
  return holdsTexts_ ? texts_.add(key.text()) : key.number;
}

int64_t KeyIndex::slotFor(const Key& key) const {
  for (int64_t at = homeOf(key.hash);; at = after(at)) {
    const Slot slot = slots_[at];
    if (slot.rowPlusOne == 0 || (slot.hash == key.hash && isAt(slot.rowPlusOne - 1, key)))
      return at;
  }
}

int64_t KeyIndex::find(const Key& key) const {
  return int64_t{slots_[slotFor(key)].rowPlusOne} - 1;
}

void KeyIndex::find(std::span<const Key> keys, std::span<int64_t> rows) const {
  // A look-up reads a slot, a row's word and perhaps a string. Each loop asks for the next of
  // these.
  for (size_t begin = 0; begin < keys.size(); begin += kGroup) {
    const size_t end = std::min(begin + kGroup, keys.size());
    for (size_t i = begin; i < end; ++i) __builtin_prefetch(&slots_[homeOf(keys[i].hash)]);
    for (size_t i = begin; i < end; ++i) {
      int64_t at = homeOf(keys[i].hash);
      while (slots_[at].rowPlusOne != 0 && slots_[at].hash != keys[i].hash) at = after(at);
      rows[i] = int64_t{slots_[at].rowPlusOne} - 1;
      if (rows[i] != kAbsent) __builtin_prefetch(&words_[rows[i]]);
    }
    for (size_t i = begin; holdsTexts_ && i < end; ++i) {
      if (rows[i] != kAbsent) __builtin_prefetch(texts_[words_[rows[i]]].data());
    }
    for (size_t i = begin; i < end; ++i) {
      if (rows[i] != kAbsent && !isAt(rows[i], keys[i])) rows[i] = find(keys[i]);
    }
  }
}

int64_t KeyIndex::add(const Key& key) {
  require(size() < kMostKeys, "it has {} keys, which is the limit", kMostKeys);
  words_.append(store(key));
  if (double(size()) > kMostLoad * double(slots_.size())) {
    rebuildSlots();
  } else {
    slots_[slotFor(key)] = {key.hash, uint32_t(size())};
  }
  return size() - 1;
}

void KeyIndex::replace(int64_t row, const Key& key) {
  release(row);
  words_[row] = store(key);
  slots_[slotFor(key)] = {key.hash, uint32_t(row + 1)};
  texts_.tidy(words_);
}

void KeyIndex::remove(int64_t row) {
  release(row);
  if (row != size() - 1) slots_[slotFor(keyOf(size() - 1))].rowPlusOne = uint32_t(row + 1);
  words_.replaceByLast(row);
  texts_.tidy(words_);
}

void KeyIndex::clear(bool holdsTexts) {
  while (size() > 0) words_.replaceByLast(size() - 1);
  std::fill_n(&slots_[0], slots_.size(), Slot{});
  if (std::exchange(holdsTexts_, holdsTexts)) texts_ = {};
}

/// Later slots move up into the gap, so that no mark of a removal is left to slow searches down.
void KeyIndex::release(int64_t row) {
  int64_t gap = slotFor(keyOf(row));
  const auto distance = [&](int64_t from, int64_t to) {
    return to >= from ? to - from : to - from + slots_.size();
  };
  for (int64_t at = after(gap); slots_[at].rowPlusOne != 0; at = after(at)) {
    if (distance(homeOf(slots_[at].hash), at) < distance(gap, at)) continue;
    slots_[gap] = slots_[at];
    gap = at;
  }
  slots_[gap] = {};
  if (holdsTexts_) texts_.remove(words_[row]);
}

bool KeyIndex::rebuildSlots() {
  // The old slots are gone before the new ones, which take memory only when written, are filled.
  slots_ = GrowingArray<Slot>(int64_t(double(size()) / kLeastLoad) + 1);
  std::array<Key, kGroup> keys;
  for (int64_t begin = 0; begin < size(); begin += kGroup) {
    const int64_t count = std::min<int64_t>(kGroup, size() - begin);
    for (int64_t i = 0; i < count; ++i) {
      keys[i] = keyOf(begin + i);
      __builtin_prefetch(&slots_[homeOf(keys[i].hash)]);
    }
    for (int64_t i = 0; i < count; ++i) {
      Slot& slot = slots_[slotFor(keys[i])];
      if (slot.rowPlusOne != 0) return false;
      slot = {keys[i].hash, uint32_t(begin + i + 1)};
    }
  }
  return true;
}

void KeyIndex::save(StateWriter& entries, const std::string& name) const {
  if (!holdsTexts_) return entries.writeBytes(name, std::as_bytes(words_.items()));
  uint64_t total = 0;
  for (const uint64_t word : words_.items()) total += sizeof(uint16_t) + texts_[word].size();
  entries.writeBytes(name, total, [&](const StateWriter::ByteSink& write) {
    for (const uint64_t word : words_.items()) {
      const auto length = uint16_t(texts_[word].size());
      write(std::as_bytes(std::span(&length, 1)));
      write(std::as_bytes(std::span(texts_[word].begin(), length)));
    }
  });
}

void KeyIndex::load(const StateReader& entries, const std::string& name) {
  const auto expect = [&](bool holds, const char* problem) {
    require(holds, "{} is damaged: entry '{}' {}", entries.path().native(), name, problem);
  };
  for (std::string_view rest = entries.viewBytes(name); !rest.empty();) {
    expect(size() < kMostKeys, "has too many keys");
    expect(rest.size() >= (holdsTexts_ ? sizeof(uint16_t) : sizeof(uint64_t)), "ends inside a key");
    if (!holdsTexts_) {
      words_.append(takeFrom<uint64_t>(rest));
      continue;
    }
    const auto length = takeFrom<uint16_t>(rest);
    expect(rest.size() >= length, "ends inside a key");
    words_.append(texts_.add(rest.substr(0, length)));
    rest.remove_prefix(length);
  }
  expect(rebuildSlots(), "has a key twice");
}

}  // namespace paddle
