#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace paddle {

class DataConfig;

struct FitOptions {
  /// A pass folder or model file, whose slots are not fitted again. Empty: none.
  std::filesystem::path model;
  /// A new run that starts from that model, as opposed to one that continues, tests or copies it.
  /// It may have new slots and classes, and may extend the vocabularies.
  bool isFineTuning = false;
  /// In place of the config's.
  std::optional<int64_t> maxBadRows;

  bool operator==(const FitOptions&) const = default;
};

/// Checks the slots of `data`, and gives it its `fitted`. The training rows are read once if some
/// slot needs them, and once more for a split by time.
void fitColumns(DataConfig& data, const FitOptions& options);

/// The file in a pass folder.
inline constexpr const char* kFittedFile = "columns.fitted";

/// Does nothing if `data` has no fitted columns.
void saveFittedColumns(const DataConfig& data, const std::filesystem::path& folder);

/// An Error if that pass folder or model file has slots that are encoded otherwise than in `data`.
void requireSameColumns(const DataConfig& data, const std::filesystem::path& model);

}  // namespace paddle
