#pragma once

#include <filesystem>
#include <optional>

#include "proto/data_config.pb.h"

namespace paddle {

/// Those of a pass folder or a model file, if it has any.
std::optional<FittedColumns> readFittedColumns(const std::filesystem::path& model);

/// An Error if they are of a version that this program cannot read.
void checkVersion(const FittedColumns& fitted);

const FittedSlot* findSlot(const FittedColumns& fitted, std::string_view name);

/// Whether the two give the same meaning to a data layer's values. They may differ in what only
/// training reads, and in the name of a single column.
bool meanTheSame(const SlotConfig& one, const SlotConfig& other);

}  // namespace paddle
