#pragma once

#include <memory>
#include <string>

#include "trainer/command.h"
#include "trainer/text_config.h"

namespace paddle {

/// Which of a config's data a command reads. It needs no file, and no Python, for the rest.
enum class DataUse { None, Training, Test, Both };

/// A config of any kind, with its model completed: Python, text, binary, or the one in a model.
class ConfigFile {
 public:
  /// `arguments` are for a Python config. If this job needs Python and the host has none, the
  /// host hands it over, and this does not return.
  ConfigFile(std::string path, const std::string& arguments, DataUse use, const Host& host);
  ~ConfigFile();

  const TrainerConfig& config() const { return *config_; }
  const std::string& path() const { return path_; }
  /// For a copy: the file as it was when it was loaded or, of a model, the config alone.
  const std::string& content() const { return content_; }
  std::string nameOfCopy() const;
  /// Where a top-level field such as "opt_config" stands, for an error about it.
  std::string placeOf(const std::string& section) const { return parser_.placeOf(section); }

  /// Only Python can read --config_args.
  void warnIfIgnored(const std::string& arguments) const;

 private:
  enum class Kind { Python, Text, Binary, Model };

  Kind read();
  void readFromModel();
  void complete(DataUse use, const Host& host);

  std::string path_;
  std::string content_;
  TextConfigParser parser_;
  std::unique_ptr<TrainerConfig> config_;
  Kind kind_;
};

/// The content of a config, or of a file that one imports.
std::string readConfigText(const std::string& path);

}  // namespace paddle
