#pragma once

#include <limits>
#include <span>
#include <string>

#include "trainer/options.h"

namespace paddle {

/// Reads the words that follow `paddle train`. Nothing else looks at a flag.
Options readTrainFlags(std::span<const std::string> words);

std::vector<std::string> trainFlagNames();

/// Returns the flag's value, which must be in this range.
int within(const char* flag, int value, int least, int most = std::numeric_limits<int>::max());

/// Each flag of `paddle train`, with its default and meaning.
std::string describeTrainFlags();

/// A line of help for each.
std::string describeFlags(const std::vector<std::string>& names);

}  // namespace paddle
