#pragma once

#include <span>
#include <string>

namespace paddle {

/// `paddle init`, for the words that follow it. Returns the text to print.
std::string runInit(std::span<const std::string> words);

std::string describeInitFlags();

}  // namespace paddle
