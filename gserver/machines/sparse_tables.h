#pragma once

#include <map>
#include <optional>
#include <set>

#include "parameter/parameter.h"

namespace paddle {

class ModelConfig;

/// The number of the network's input, for each layer that shows one: inside a group, that is an
/// in-link, or a memory that remembers only itself.
std::map<std::string, int> inputsByLayer(const ModelConfig& model);

/// The inputs whose ids, keys or sparse columns pick the rows of a parameter. Nothing if a layer
/// computes such ids, or uses the whole parameter.
std::optional<std::set<int>> inputsPickingRows(const ModelConfig& model,
                                               const std::string& parameter);

/// Whether all that reads the parameter is one `nce` or `hsigmoid` outside any group. That reads it
/// once for each batch, and knows only then which rows it needs.
bool isSampledOnce(const ModelConfig& model, const std::string& parameter);

/// Puts each parameter that has `sparse_update` and no storage yet in a RowTable, unless a layer
/// needs its values without gaps.
void allocateTables(const ModelConfig& model, const ParameterList& parameters, Device& device);

}  // namespace paddle
