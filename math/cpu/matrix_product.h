#pragma once

#include "math/primitives.h"

namespace paddle {

/// `multiply` for tensors on the CPU, by the library that is faster at that shape.
void multiplyOnCpu(const Factor& left, const Factor& right, const Target& product);

}  // namespace paddle
