#pragma once

// Several local updaters that each train a part of a model keep the state of one that trains all of
// it. These functions put theirs together, and take it apart again.

#include "parameter/state_file.h"
#include "parameter/updater.h"

namespace paddle::pserver {

/// Ends the name of the entry that keeps a table's values as they are before any shrinking. A
/// checkpoint may lack it.
inline constexpr const char* kUnshrunkSuffix = "/unshrunk_value";

bool isNumber(const StateEntries::mapped_type& entry);

StateEntries stateOf(const ParameterUpdater& updater);
/// Adds the state of another part. Of the tensors, `whole` can have each only once.
void mergeState(const StateEntries& part, StateEntries& whole);

/// An Error unless the saved state is of the kind that `whole` describes.
void requireSameLayout(const StateEntries& whole, const StateReader& saved,
                       const std::string& prefix);
/// Overwrites the numbers, and the tensors in place, with the saved ones.
void readState(const StateReader& saved, const std::string& prefix, StateEntries& entries);
/// For an updater whose layout has been checked.
void restorePart(ParameterUpdater& updater, const StateReader& saved, const std::string& prefix);

}  // namespace paddle::pserver
