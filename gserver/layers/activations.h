#pragma once

#include <string>

#include "gserver/layers/layer.h"
#include "gserver/layers/value_shape.h"
#include "utils/registry.h"

namespace paddle {

/// The step for each `active_type`; null for "linear".
const Registry<LayerPtr>& activations();

/// As in the registry, where "" is also linear.
LayerPtr activationNamed(const std::string& name);

/// An Error if there is no such activation, or if it cannot apply to such an output.
void checkActivation(const std::string& name, const ValueShape& output);

}  // namespace paddle
