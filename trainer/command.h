#pragma once

#include <functional>
#include <string>
#include <vector>

namespace paddle {

class TrainerConfig;

/// What a process can do about Python. The binary sets `handOver`, the extension `parseConfig`.
struct Host {
  /// Runs a Python config with its "k=v,k=v" arguments, and returns it with a completed model.
  std::function<TrainerConfig(const std::string& path, const std::string& arguments)> parseConfig;
  /// Replaces this process with one that runs the same command inside Python.
  std::function<void()> handOver;
};

/// The `paddle` command. `arguments` leaves out the program's name. Prints any error, and returns
/// the exit status.
int runCommand(const std::vector<std::string>& arguments, const Host& host);

}  // namespace paddle
