#pragma once

#include <map>
#include <string>
#include <vector>

#include "math/tensor.h"

namespace paddle {

/// What layers carry from one batch to the next, under their names. The tensors never change.
using CarriedState = std::map<std::string, std::vector<Tensor>>;

/// A layer that finds no entry in `before` starts afresh. It writes its entry in `after`.
struct Carry {
  CarriedState before;
  CarriedState after;
};

}  // namespace paddle
