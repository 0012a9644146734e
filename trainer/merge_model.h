#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

/// `paddle merge_model`, for the words that follow it.
void mergeModel(std::span<const std::string> words, const Host& host);

std::string describeMergeFlags();

}  // namespace paddle
