#pragma once

#include <filesystem>
#include <string>

namespace paddle {

class TrainerConfig;

/// Refuses to write `output` if it is the model, a part of it, or a file that its config reads.
void protectModelSources(const std::string& output, const std::filesystem::path& model,
                         const TrainerConfig& config);

}  // namespace paddle
