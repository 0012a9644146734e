#pragma once

#include "gserver/argument.h"
#include "gserver/layers/value_shape.h"

namespace paddle {

class LayerConfig;

/// An Error that names the data or agent layer, unless a caller's argument is fit to feed it.
void checkInput(const LayerConfig& layer, const Argument& input);

ValueShape::Kind kindOf(const Argument& input);

}  // namespace paddle
