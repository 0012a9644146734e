#include "gserver/layers/tensor/input_roles.h"

#include <sstream>

#include "utils/suggest.h"

namespace paddle {

InputRoles::InputRoles(const Inference& layer, int first, const std::vector<std::string>& known) {
  for (const std::string& role : known) inputs_[role];
  std::istringstream words(layer.config.user_arg());
  int input = first;
  for (std::string role; words >> role; ++input) {
    if (!inputs_.contains(role)) fail("user_arg: {}", unknownName("role", role, known));
    inputs_[role].push_back(input);
  }
  require(input == layer.inputCount(),
          "user_arg names {} roles; expected {}, one for each input from input {} on",
          input - first, layer.inputCount() - first, first);
}

std::optional<int> InputRoles::only(const std::string& role) const {
  const std::vector<int>& inputs = all(role);
  require(inputs.size() <= 1, "user_arg names '{}' {} times; expected once at most", role,
          inputs.size());
  return inputs.empty() ? std::nullopt : std::optional(inputs.front());
}

Inference withOnlyInput(const Inference& layer, int input) {
  Inference alone{.inputs = {layer.inputs[input]}};
  *alone.config.add_inputs() = layer.config.inputs(input);
  alone.accepts.resize(1);
  alone.weights.resize(1);
  return alone;
}

}  // namespace paddle
