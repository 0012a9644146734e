#pragma once

#include <span>
#include <string>

#include "trainer/options.h"

namespace paddle {

/// Reads the words that follow `paddle train`. Nothing else looks at a flag.
Options readTrainFlags(std::span<const std::string> words);

/// Each flag of `paddle train`, with its default and meaning.
std::string describeTrainFlags();

/// A line of help for each.
std::string describeFlags(const std::vector<std::string>& names);

}  // namespace paddle
