// The commands that use a trained model. Each takes the words that follow its name.
#pragma once

#include <span>
#include <string>

#include "trainer/command.h"

namespace paddle {

void runPredict(std::span<const std::string> words, const Host& host);
std::string describePredictFlags();

/// Returns the text to print.
std::string runEvaluate(std::span<const std::string> words, const Host& host);
std::string describeEvaluateFlags();

}  // namespace paddle
