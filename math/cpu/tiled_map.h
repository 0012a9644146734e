#pragma once

#include "math/kernels/map.h"

namespace paddle {

/// `map` on the CPU. The elements go through the program a tile at a time, so that every temporary
/// stays in the first-level cache and memory is read and written once.
void mapInTiles(const Program& program, MapTask task);

}  // namespace paddle
