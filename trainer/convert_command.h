#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

/// `paddle convert`. Returns the summary to print.
std::string runConvert(std::span<const std::string> words, const Host& host);
std::string describeConvertFlags();

}  // namespace paddle
