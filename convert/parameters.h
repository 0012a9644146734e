#pragma once

#include <map>
#include <string>

#include "parameter/parameter.h"

namespace paddle {
class ModelConfig;
}

namespace paddle::convert {

/// The parameters of a completed model. Each is a view of the tensor of its name or, without one,
/// starts as its config says.
ParameterList parametersWith(const ModelConfig& model, const std::map<std::string, Tensor>& values);

}  // namespace paddle::convert
