#pragma once

// The keys of a growing table that is spread over several, as the entries of `saveKeys`.

#include "parameter/key_index.h"
#include "parameter/state_file.h"

namespace paddle {

inline int ownerOfKey(const Key& key, int parts) { return static_cast<int>(key.hash % parts); }

/// The entries of a table with the rows of each part in turn. They have no prefix.
StateEntries joinKeys(const std::vector<const StateReader*>& parts, const std::string& prefix);

struct SplitKeys {
  std::vector<StateEntries> parts;  ///< with no prefix
  RowOwners owners;
};

SplitKeys splitKeys(const StateReader& whole, const std::string& prefix, int parts);

}  // namespace paddle
