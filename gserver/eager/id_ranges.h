#pragma once

#include <unordered_map>

#include "gserver/eager/traced_run.h"

namespace paddle::eager {

/// Eager ids have no range, but a layer of ids needs one for its size. Their readers tell it.
class IdRanges {
 public:
  explicit IdRanges(const TracedRun& run);

  /// Where no reader tells, just enough for the values that the ids have.
  int64_t of(const Variable& ids) const;

 private:
  int64_t neededOf(const Variable& ids) const;

  std::unordered_map<const Variable*, int64_t> needed_;
};

}  // namespace paddle::eager
