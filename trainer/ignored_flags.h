#pragma once

#include "trainer/flag_parser.h"

namespace paddle {

/// The flags of PaddlePaddle v0.11 that are accepted only so that old scripts keep running.
IgnoredFlags ignoredFlags();

}  // namespace paddle
