#pragma once

#include <optional>

#include "gserver/layers/elementwise.h"
#include "math/kernels/tensor_math.h"
#include "utils/registry.h"

namespace paddle {

/// A function of `tensor_elementwise`. On floats it is a rule, or else one of the C library.
struct TensorFunction {
  enum class Gives { Same, Floats, Ids, Truths };

  int arity = 1;
  std::optional<ElementwiseRule> rule;
  std::optional<IntegerFunction> onIds;
  Gives gives = Gives::Same;  ///< truths are the floats 1 and 0
  std::optional<LibraryFunction> library;
};

const Registry<TensorFunction>& tensorFunctions();

}  // namespace paddle
