#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace paddle {

/// A flag that takes no effect, and so has no variable.
struct IgnoredFlag {
  bool isSwitch = false;
  std::string reason;
};

using IgnoredFlags = std::map<std::string, IgnoredFlag>;

/// Sets gflags' variables from `words`, and returns the flags that were given, with their values.
/// Only the flags named in `defined` and `ignored` are allowed. gflags' own parser would end the
/// process at an error, and accept the flags of every library in it.
std::map<std::string, std::string> parseFlags(std::span<const std::string> words,
                                              std::span<const std::string> defined,
                                              const IgnoredFlags& ignored);

/// The words of a command that has no flags, with "" for the optional ones that were left out.
std::vector<std::string> parseOperands(std::span<const std::string> words, size_t least,
                                       size_t most, const std::string& usage);

/// Refuses an output that would replace the command's input.
void requireOtherFile(const std::string& output, const std::string& input);

}  // namespace paddle
