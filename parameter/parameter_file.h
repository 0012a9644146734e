#pragma once

#include <filesystem>

#include "parameter/parameter.h"

namespace paddle {

/// Writes the values as PaddlePaddle v1 did: a 16-byte header, then floats in memory order.
void saveParameter(const Parameter& parameter, const std::filesystem::path& path);

/// Also reads doubles, and the transposed weights that MKL-DNN builds wrote. After an Error the
/// values are as they were.
void loadParameter(Parameter& parameter, const std::filesystem::path& path);

}  // namespace paddle
