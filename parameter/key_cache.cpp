#include "parameter/key_cache.h"

#include "parameter/state_file.h"
#include "utils/error.h"

namespace paddle {
namespace {

/// At most, in the index and the order together.
constexpr int64_t kBytesPerKey = 32;

}  // namespace

KeyCache::KeyCache(bool holdsTexts, double mostBytes) : index_(holdsTexts), mostBytes_(mostBytes) {
  if (mostBytes > 0) order_.emplace();
}

bool KeyCache::hasRoomFor(int64_t moreBytes, int64_t bytesBeside) const {
  const int64_t used = index_.size() * (kBytesPerKey + bytesBeside) + index_.textBytes();
  return !order_ || double(used + moreBytes) <= mostBytes_;
}

void KeyCache::beginBatch(std::span<const int64_t> rows) {
  constexpr size_t kAhead = 16;
  if (!order_) return;
  order_->beginBatch();
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kAhead < rows.size()) order_->prefetch(rows[i + kAhead]);
    if (rows[i] != KeyIndex::kAbsent) order_->touch(rows[i]);
  }
}

int64_t KeyCache::insert(const Key& key, int64_t bytesBeside) {
  const int64_t textBytes = index_.holdsTexts() ? TextPool::roomFor(key.text()) : 0;
  if (hasRoomFor(kBytesPerKey + bytesBeside + textBytes, bytesBeside)) {
    const int64_t row = index_.add(key);
    if (order_) order_->add();
    return row;
  }
  const std::optional<int64_t> oldest = order_->oldest();
  if (!oldest) return KeyIndex::kAbsent;
  index_.replace(*oldest, key);
  order_->touch(*oldest);
  return *oldest;
}

void KeyCache::remove(int64_t row) {
  index_.remove(row);
  if (order_) order_->remove(row);
}

void KeyCache::save(StateWriter& entries, const std::string& prefix) const {
  index_.save(entries, prefix + "keys");
  if (!order_) return;
  entries.writeBytes(prefix + "order", index_.size() * sizeof(uint32_t), [&](const auto& write) {
    order_->fromOldest([&](uint32_t row) { write(std::as_bytes(std::span(&row, 1))); });
  });
}

void KeyCache::load(const StateReader& entries, const std::string& prefix) {
  index_.load(entries, prefix + "keys");
  if (!order_) return;
  for (int64_t row = 0; row < index_.size(); ++row) order_->add();
  if (!entries.has(prefix + "order"))
    return;  // saved with no limit: the first rows count as oldest
  for (const uint32_t row : entries.viewWords(prefix + "order", index_.size())) {
    require(row < index_.size(), "{} is damaged: entry '{}order' names row {} of {}",
            entries.path().native(), prefix, row, index_.size());
    order_->touch(row);
  }
}

}  // namespace paddle
