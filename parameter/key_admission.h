#pragma once

#include <vector>

#include "parameter/key_cache.h"

namespace paddle {

class TableGrowth;

/// Which of a batch's keys that have no row get one.
enum class Admission { None, ByCount, All };

/// Decides which keys of a growing table have rows, by its `min_count` and `max_megabytes`.
class KeyAdmission {
 public:
  /// What became of a batch.
  struct Outcome {
    std::vector<int64_t> admitted;  ///< for each row that is new or reused, the place of its key
    bool lackedRoom = false;
  };

  KeyAdmission(const TableGrowth& growth, bool holdsTexts);

  const KeyIndex& index() const { return rows_.index(); }
  bool isEmpty() const { return index().size() + waiting_.index().size() == 0; }
  bool isOverLimit(int64_t bytesPerRow) const { return rows_.isOverLimit(bytesPerRow); }

  /// `rows` are what the index has found for `keys`; those that are admitted get theirs too.
  Outcome admit(std::span<const Key> keys, std::span<int64_t> rows, Admission admission,
                int64_t bytesPerRow);

  void save(StateWriter& entries, const std::string& prefix) const;
  /// Into an empty one.
  void load(const StateReader& entries, const std::string& prefix);

 private:
  /// False if there was no room to count them all.
  bool count(std::span<const Key> keys);
  int64_t countOf(const Key& key) const;
  void forgetCount(const Key& key);

  uint32_t minCount_;
  KeyCache rows_;
  KeyCache waiting_;               // the keys that have been seen too seldom for a row
  GrowingArray<uint32_t> counts_;  // of those
};

}  // namespace paddle
