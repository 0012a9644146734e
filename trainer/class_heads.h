#pragma once

#include <filesystem>

#include "trainer/fine_tuning.h"

namespace paddle {

/// An Error if a parameter that scores classes is among those `loaded` from `model`, where it
/// stood for other classes. With equally many, no size gives that away.
void requireHeadsFit(const TrainerConfig& config, const std::filesystem::path& model,
                     const LoadedRows& loaded);

}  // namespace paddle
