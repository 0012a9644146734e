#pragma once

// The flags that stand for fields of a TrainerConfig.

#include <map>
#include <string>

namespace paddle {

class TrainerConfig;
struct Job;

/// For `Options::overrides`, once the flags have been parsed.
std::string readOverrides(const std::map<std::string, std::string>& given);

/// The job's config, with those flags' values in place of its own.
TrainerConfig settingsOf(const Job& job);

}  // namespace paddle
