#pragma once

// What the layers share whose inputs are too varied to be told apart by their places.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gserver/layers/tensor/tensor_form.h"

namespace paddle {

/// The words of `user_arg`, which say what each input from `first` on is.
class InputRoles {
 public:
  InputRoles(const Inference& layer, int first, const std::vector<std::string>& known);

  const std::vector<int>& all(const std::string& role) const { return inputs_.at(role); }
  /// An Error if several inputs have that role.
  std::optional<int> only(const std::string& role) const;

 private:
  std::map<std::string, std::vector<int>> inputs_;
};

/// The layer as if it had only that input. A TensorForm of it can stand for one of several outputs.
Inference withOnlyInput(const Inference& layer, int input);

}  // namespace paddle
