#pragma once

#include <memory>
#include <string>

#include "gserver/dataproviders/columns/fitting.h"
#include "trainer/command.h"
#include "trainer/text_config.h"

namespace paddle {

/// Which of a config's data a command reads. It needs no file, and no Python, for the rest.
enum class DataUse { None, Training, Test, Both };

/// A config of any kind, with its model completed: Python, text, binary, or the one in a model.
class ConfigFile {
 public:
  /// Says which model's fitted columns a job keeps. The config that it sees is not yet completed.
  using ChooseFit = std::function<FitOptions(const ConfigFile& file)>;

  /// `arguments` are for a Python config. If this job needs Python and the host has none, the
  /// host hands it over, and this does not return. Where `chooseFit` names no model, a config in a
  /// pass folder keeps the columns of that folder.
  ConfigFile(std::string path, const std::string& arguments, DataUse use, const Host& host,
             const ChooseFit& chooseFit = {});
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
  FitOptions fitOptions(const ChooseFit& chooseFit) const;
  void runPython(const std::string& arguments, const Host& host, const ChooseFit& chooseFit);
  void complete(DataUse use, const Host& host, const ChooseFit& chooseFit);
  int fillShapes(DataUse use, const ChooseFit& chooseFit);
  void fillShapesFromFiles(DataUse use, const ChooseFit& chooseFit);
  void connectColumns(std::optional<int64_t> maxBadRows);

  std::string path_;
  std::string content_;
  TextConfigParser parser_;
  std::unique_ptr<TrainerConfig> config_;
  Kind kind_;
};

/// For a Python config: fits `data` as the ConfigFile that is running it on this thread wants, or
/// with none from its files.
void fitForRunningConfig(DataConfig& data);

/// The content of a config, or of a file that one imports.
std::string readConfigText(const std::string& path);

}  // namespace paddle
