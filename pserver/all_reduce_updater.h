#pragma once

#include "pserver/all_reduce_group.h"
#include "pserver/remote_updater.h"

namespace paddle {

/// Sums the gradients of a group's processes, each of which then takes the same step on its own
/// copy. So a step is that of one machine on the joined batches, and the saved state is one
/// machine's too. Of a parameter with `sparse_update`, only the touched rows travel. Values change
/// only in `finishBatch`. The group must outlive the updater.
std::unique_ptr<RemoteUpdater> makeAllReduceUpdater(ProcessGroup& group,
                                                    const OptimizationConfig& config,
                                                    const ParameterList& parameters,
                                                    const UpdaterOptions& options = {});

/// One updater of two. `tables` has the parameters that `isRemoteTable`, and `dense` beside it.
std::unique_ptr<RemoteUpdater> makeHybridUpdater(std::unique_ptr<RemoteUpdater> dense,
                                                 std::unique_ptr<RemoteUpdater> tables);

}  // namespace paddle
