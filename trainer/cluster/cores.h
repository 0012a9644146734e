#pragma once

#include "pserver/all_reduce_group.h"

namespace paddle {

/// Keeps the calling thread, and those that it starts, to this trainer's part of the machine's
/// cores, where `paddle launch` or mpirun has put several trainers on it and bound none. `threads`
/// is the user's wish, or 0; a part that is smaller than that is not taken.
void takeShareOfCores(GroupPlace inJob, int threads);

}  // namespace paddle
