#pragma once

// A layer as a call of the config language.

#include <set>
#include <string>

#include "gserver/machines/model_builder.h"

namespace paddle::convert {

/// Those that no variable may hide.
std::set<std::string> namesOfTheLanguage();

/// What a layer calls the parameters that the config gives no name.
std::string usualWeightName(const LayerConfig& layer, int input);
std::string usualBiasName(const LayerConfig& layer);

/// `layer` is short, and `model` has completed it. Layers are in variables of their own names.
std::string callThatAdds(const LayerConfig& layer, const ModelBuilder& model);

}  // namespace paddle::convert
