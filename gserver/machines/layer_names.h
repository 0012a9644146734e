#pragma once

#include <string>

namespace paddle {

class LayerConfig;
class ModelConfig;

/// How errors name a layer: "layer 'hidden' (fc)".
std::string describe(const LayerConfig& layer);

/// Throws the Error for a name that is none of the model's layers, with its near matches.
[[noreturn]] void failOnUnknownLayer(const std::string& name, const ModelConfig& model);

/// Throws the Error for reading a data layer that is none of the model's inputs.
[[noreturn]] void failOnUnfedLayer(const std::string& name);

}  // namespace paddle
