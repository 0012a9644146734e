// The flags of the commands that read a user's files: predict, evaluate and init.
#pragma once

#include <gflags/gflags_declare.h>

#include <map>
#include <span>
#include <string>
#include <vector>

DECLARE_string(output);

namespace paddle {

class FormatConfig;

struct FileFlags {
  /// Parses `words`, which may hold the flags of `formatFlagNames` and of `more`.
  FileFlags(std::span<const std::string> words, std::vector<std::string> more);

  /// Replaces what the flags say about how to read the files.
  void applyTo(FormatConfig& format) const;

  /// Each --input, and each word that is no flag, in order.
  std::vector<std::string> inputs;
  std::map<std::string, std::string> given;
};

std::vector<std::string> formatFlagNames();

std::vector<std::string> splitAtCommas(const std::string& text);

/// Refuses to write `output` if it is the file `other` under any name. `role` is such as "the
/// model".
void requireApart(const std::string& output, const std::string& other, const char* role);

}  // namespace paddle
