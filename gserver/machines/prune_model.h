#pragma once

#include <string>
#include <vector>

namespace paddle {

class ModelConfig;

/// The part of a completed model that computes `outputs`, which lie outside any group. It has only
/// the inputs and parameters that they need, no evaluators, and no sub-networks.
ModelConfig pruneModel(const ModelConfig& model, const std::vector<std::string>& outputs);

/// The name under which all steps of `layer` can be read outside its groups. Adds the out-links
/// that this takes.
std::string exposeLayer(ModelConfig& model, std::string layer);

}  // namespace paddle
