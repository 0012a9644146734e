#pragma once

#include <string>
#include <vector>

#include "parameter/parameter.h"

namespace paddle {
class TrainerConfig;
}

namespace paddle::convert {

/// The bytes of an ONNX model that computes the layers `outputs`. The config's network is
/// completed, and `parameters` are all of its own, with their values.
std::string exportOnnx(const TrainerConfig& config, const ParameterList& parameters,
                       const std::vector<std::string>& outputs);

}  // namespace paddle::convert
