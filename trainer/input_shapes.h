#pragma once

// A config may leave the shapes of its data layers to the data files. A checkpoint's state holds
// them too, for where those files are gone.

#include <filesystem>

namespace paddle {

class ModelConfig;
class StateWriter;

/// `model` is completed.
void saveInputShapes(const ModelConfig& model, StateWriter& state);

/// Gives the data layers that have no size their shapes from the checkpoint in `folder`, if that is
/// one and has them.
void takeSavedInputShapes(const std::filesystem::path& folder, ModelConfig& model);

}  // namespace paddle
