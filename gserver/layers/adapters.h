#pragma once

// Steps that the graph puts in front of a layer, so that it gets the input its shape rule saw.

#include <string>

#include "gserver/layers/layer.h"

namespace paddle {

/// Turns sparse rows into their dense equivalent, and hands dense ones on.
LayerPtr makeDensifier();

/// An Error unless the rows of the input `name` are `width` wide.
LayerPtr makeWidthCheck(std::string name, int64_t width);

}  // namespace paddle
