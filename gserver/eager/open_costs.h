#pragma once

#include "gserver/machines/graph.h"

namespace paddle::eager {

/// In a config a cost starts the gradient. This makes each an ordinary step, which passes on the
/// gradient that reaches its output. It comes after the passes, which know the costs themselves.
void openCosts(Graph& graph);

}  // namespace paddle::eager
