#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

/// What `paddle dump_config` prints, for the words that follow it.
std::string dumpConfig(std::span<const std::string> words, const Host& host);

}  // namespace paddle
