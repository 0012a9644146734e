#pragma once

#include <string>

namespace paddle {

class LayerConfig;
struct LayerType;

/// Turns the shorthands of a named layer into the original's fields, and names its bias if it has
/// one. `param_attr` moves onto the inputs, and `bias_attr` stays for the parameter table.
/// `previous` is the layer before it, which is the input if none is given.
void expandShorthands(LayerConfig& layer, const LayerType& type, const std::string& previous);

/// Warns about each field that is set but that the layer's type does not read.
void warnOfUnreadFields(const LayerConfig& layer, const LayerType& type);

}  // namespace paddle
