// The bytes of an event file, which TensorBoard reads.
#pragma once

#include <string>

namespace paddle {

struct Figures;

/// What a file begins with. `time` is in seconds since 1970.
std::string firstEvent(double time);

/// A scalar for each figure, with a tag such as "cost/validation".
std::string eventOf(const Figures& figures);

}  // namespace paddle
