#pragma once

#include <memory>
#include <string>

namespace paddle {

class TrainerConfig;
struct ModelEntry;

/// Whether a config is in text format rather than Python: by its suffix, or else by how it begins.
bool isTextConfig(const std::string& path, const std::string& content);

/// Parses a TrainerConfig, or a ModelConfig, in text format, and remembers the line of each part.
class TextConfigParser {
 public:
  explicit TextConfigParser(std::string path);
  ~TextConfigParser();

  TrainerConfig parse(const std::string& content);

  /// "file:line", or the file alone for a part that it does not spell out.
  std::string placeOf(const std::string& section) const;
  std::string placeOf(const ModelEntry& entry) const;

 private:
  struct Locations;

  std::string placeAt(int line) const;

  std::string path_;
  std::unique_ptr<Locations> locations_;
};

}  // namespace paddle
