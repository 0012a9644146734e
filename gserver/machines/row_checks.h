#pragma once

#include "gserver/machines/plan.h"

namespace paddle {

/// An Error, which names the two layers and the sample, unless the operands of a step that works
/// row by row pair up. Parameters do not count.
void checkRows(const Plan& plan, const Graph::Node& node, const Arguments& operands);

}  // namespace paddle
