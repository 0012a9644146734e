#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "parameter/parameter.h"

namespace paddle {

class TrainerConfig;

/// A saved model in any form: a folder of parameter files, PaddlePaddle's merged model, a v2
/// archive, or our own model file. Nothing in it is ever run.
class StoredModel {
 public:
  /// Knows the form by its content. A file's lengths are all checked here.
  static std::unique_ptr<StoredModel> open(const std::filesystem::path& path);
  virtual ~StoredModel() = default;

  /// Such as "a v2 archive".
  virtual std::string form() const = 0;
  /// Null for an archive, and for a folder, whose config is a file of its own.
  virtual const TrainerConfig* config() const { return nullptr; }
  /// Names and sizes, and dims where the form records them.
  virtual std::vector<ParameterConfig> parameters() const = 0;

  /// Gives values to those of `wanted` that the model holds, and returns the others.
  virtual ParameterList load(const ParameterList& wanted) const = 0;
};

/// Whether this is a folder, or a file that begins as one of the other forms does.
bool isStoredModel(const std::filesystem::path& path);

/// These two write a whole file or none. `parameters` are the config's, in its order.
void saveModelFile(const std::filesystem::path& path, const TrainerConfig& config,
                   const ParameterList& parameters);
void saveMergedModel(const std::filesystem::path& path, TrainerConfig config,
                     const ParameterList& parameters);

inline constexpr int64_t kLargestConfigBytes = 16 << 20;

/// Reads a TrainerConfig, or else a ModelConfig, in protobuf's binary format.
TrainerConfig parseBinaryConfig(const std::string& bytes, const std::string& path);

}  // namespace paddle
