#pragma once

#include <span>
#include <string>

namespace paddle {

/// `paddle launch`. Returns the job's exit status.
int launchJob(std::span<const std::string> words);
std::string describeLaunchFlags();

}  // namespace paddle
