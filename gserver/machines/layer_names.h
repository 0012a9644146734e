#pragma once

#include <string>

namespace paddle {

class LayerConfig;
class ModelConfig;

/// How errors name a layer: "layer 'hidden' (fc)".
std::string describe(const LayerConfig& layer);

/// An Error for a name that is none of the model's layers.
const LayerConfig& findLayer(const ModelConfig& model, const std::string& name);
bool hasLayer(const ModelConfig& model, const std::string& name);

/// Throws the Error for a name that is none of the model's layers, with its near matches.
[[noreturn]] void failOnUnknownLayer(const std::string& name, const ModelConfig& model);

/// Throws the Error for reading a data or agent layer that nothing feeds.
[[noreturn]] void failOnUnfedLayer(const LayerConfig& layer);

}  // namespace paddle
