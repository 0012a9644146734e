#pragma once

#include <functional>

#include "gserver/eager/model.h"

namespace paddle::eager {

using NamedVariables = std::vector<std::pair<std::string, VariablePtr>>;
using TracedFunction = std::function<Variables(const Variables& inputs)>;

/// A model that computes what `function` does, for batches of any size. It runs the function on the
/// example and on twice the example: the lengths that differ are the batch's. `names` gives
/// those of the weights, which the function may have made. A result that sums or averages over the
/// batch becomes the model's costs.
Model trace(const TracedFunction& function, const NamedVariables& example,
            const std::function<NamedVariables()>& names);

}  // namespace paddle::eager
