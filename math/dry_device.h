#pragma once

#include "math/device.h"

namespace paddle {

/// A device with no memory and no arithmetic, which chooses layouts as the CPU does. Its arena
/// keeps the books all the same, so a run on it shows at once what a real one would need. Whatever
/// is read back from it is zero.
Device& dryDevice();

}  // namespace paddle
