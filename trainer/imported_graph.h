#pragma once

// The graph of a converted model goes wherever its layers go unchanged. It is never part of a
// config's text, where an edit could leave it behind.

#include <filesystem>
#include <string>

namespace paddle {

class TrainerConfig;

/// In a checkpoint: a binary config with the graph, and the layers that it describes.
inline constexpr const char* kGraphFile = "imported.graph";

std::string graphFileOf(const TrainerConfig& config);

/// Gives a completed config the graph of the saved `model`, if the two compute their output ports
/// with the same layers.
void adoptImportedGraph(const std::filesystem::path& model, TrainerConfig& config);

}  // namespace paddle
