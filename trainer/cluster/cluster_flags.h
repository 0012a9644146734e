#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "trainer/options.h"

namespace paddle {

class Console;

inline constexpr const char* kTokenVariable = "PADDLE_JOB_TOKEN";

/// The flags of `paddle train` for a job of several processes.
std::vector<std::string> clusterFlagNames();
/// Those of `paddle pserver`, which a trainer takes too, for --start_pserver.
std::vector<std::string> serverFlagNames();

/// Once the flags are parsed and the kind of job is set: sets the trainer's id, and any cluster.
void readClusterFlags(const std::map<std::string, std::string>& given, Options& options);

/// `paddle pserver`
void runParameterServer(std::span<const std::string> words, Console& console);
std::string describeServerFlags();

}  // namespace paddle
