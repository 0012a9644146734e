#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

/// What `paddle inspect` prints, for the words that follow it.
std::string inspect(std::span<const std::string> words, const Host& host);

}  // namespace paddle
