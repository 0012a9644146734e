#pragma once

#include "parameter/key_index.h"
#include "parameter/use_order.h"

namespace paddle {

/// A key index that may have a memory limit. At the limit a new key takes the row that was used
/// longest ago, so rows never have gaps.
class KeyCache {
 public:
  /// No limit if `mostBytes` is 0.
  KeyCache(bool holdsTexts, double mostBytes);

  const KeyIndex& index() const { return index_; }
  /// Whether it was loaded with more rows than fit, even without their strings. `bytesBeside` is
  /// what the caller keeps for each row.
  bool isOverLimit(int64_t bytesBeside) const {
    return !hasRoomFor(-index_.textBytes(), bytesBeside);
  }

  /// Notes the rows that a new batch uses, among which may be `kAbsent`. These, and the rows that
  /// are inserted before the next call, are not taken from their keys.
  void beginBatch(std::span<const int64_t> rows);
  /// The row for an absent key, or `kAbsent` if the batch needs all that the limit allows.
  int64_t insert(const Key& key, int64_t bytesBeside);
  /// The key of the last row moves to this one.
  void remove(int64_t row);

  void save(StateWriter& entries, const std::string& prefix) const;
  /// Into an empty cache.
  void load(const StateReader& entries, const std::string& prefix);

 private:
  bool hasRoomFor(int64_t moreBytes, int64_t bytesBeside) const;

  KeyIndex index_;
  double mostBytes_;
  std::optional<UseOrder> order_;  // only with a limit
};

}  // namespace paddle
